"""HTTP endpoints for people and their monitoring."""
