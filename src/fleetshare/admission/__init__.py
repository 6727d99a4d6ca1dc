"""The webhook that holds hard limits: its server, its decisions, its certificate and its registration."""
