"""Put Fleetshare into a cluster, and take it out."""
