"""Credentials, client, informer, work queue and leader election. Knows nothing of quota."""
