"""Read manifests from the files that people have."""
