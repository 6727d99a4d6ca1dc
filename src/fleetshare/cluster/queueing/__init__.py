"""The leader's work for Queue tenants: feed the engine's queue, and carry out what it decides.

`dispatcher.py` is the loop. `feed.py` keeps the queue in step with the cluster, in the terms of
`inputs.py` and, for rules about other pods, `neighbours.py`; `node_feed.py` is its part for nodes.
`pre_existing.py` says which pods ran before there was a queue, and `grants.py` answers reservations under a
tenant's `limit`. On a replica that does not lead, `standby.py` keeps a `standby_feed.py` ready.

`membership.py` says which job a pod is of, and `expectations.py` adds the pods that jobs have yet to create.
`suspender.py` suspends a waiting job that has a deadline, and resumes those that no queue will admit.

`gates.py` steers and ungates a pod, and `evictions.py` evicts one. `events.py` tells pods why they wait,
`status.py` publishes live shares, and `tallies.py` counts for the metrics. `orphaned_gates.py` ungates the
pods that have no queue. `publisher.py` writes the QueueListings, in the form of `listings.py`.

`time_limits.py` says how long a job may run, and `endings.py` ends it. `advance_status.py` writes the status
of a CapacityReservation. `sharers.py` evicts together the pods that share a claim of devices.

Three files run the engine and act on nothing: `estimator.py` for expected starts, `observer.py` for tenants
that are only observed, and `read_only_view.py` for `explain` and `plan --live`.
"""
