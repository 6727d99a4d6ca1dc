"""`fleetshare demo`: the product, under the RBAC that it ships, on a sandbox."""
