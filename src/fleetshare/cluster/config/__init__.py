"""From allocators, groups and the policy to the tree of tenants and their shares.

`allocation.py` is the way in: it takes a `snapshot.py`, and does no I/O. `checks.py` finds the settings
that cannot be in force, `hierarchy.py` makes the tree of groups, and `demands.py` puts each request in the
engine's terms. `jobs.py` divides a share among JobQuotas, and `advance.py` reads the CapacityReservations.
`budgets.py` reads the budgets of tenants and groups.

`pool.py` and `capacity.py` say how much there is to share, `scaling.py` takes out what an autoscaler fails
to bring, and `unshared.py` names the devices that no share counts. `fleet_allocators.py` has the format of
the allocators that a fleet's agent keeps.
"""
