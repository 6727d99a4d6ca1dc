"""Real Kubernetes control planes on loopback, with simulated nodes, for the demo, tests and benchmarks."""
