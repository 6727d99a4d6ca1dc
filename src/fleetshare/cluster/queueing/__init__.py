"""The leader's work for Queue tenants: feed the engine's queue, and carry out what it decides.

`dispatcher.py` is the loop. `feed.py` keeps the queue in step with the cluster, in the terms of
`inputs.py` and, for rules about other pods, `neighbours.py`; `node_feed.py` is its part for nodes.
`pre_existing.py` says which pods ran before there was a queue, and `grants.py` answers reservations under a
tenant's `limit`. On a replica that does not lead, `standby.py` keeps a `standby_feed.py` ready.

`gates.py` steers and ungates a pod, and `evictions.py` evicts one. `events.py` tells pods why they wait,
`status.py` publishes live shares, and `tallies.py` counts for the metrics. `orphaned_gates.py` ungates the
pods that have no queue.

`time_limits.py` says how long a job may run, and `endings.py` ends it. `advance_status.py` writes the status
of a CapacityReservation. `sharers.py` evicts together the pods that share a claim of devices.

Three files run the engine and act on nothing: `estimator.py` for expected starts, `observer.py` for tenants
that are only observed, and `read_only_view.py` for `explain` and `plan --live`.
"""
