"""Benchmarks. Run them alone: `make bench`, or `make bench ARGS=engine` for one."""
