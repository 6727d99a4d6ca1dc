"""Reports for people: what `plan`, `status` and the demo print."""
