"""A package, so that its modules share their three control planes."""
