"""Put the parts together into running processes."""
