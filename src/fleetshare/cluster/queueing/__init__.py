"""The leader's work for Queue tenants: feed the engine's queue, and carry out what it decides."""
