"""What we know of the cluster, kept current from watches.

`watcher.py` fills the State in `state.py`, which tells each `listener.py` of changes. `store.py` keeps the
running totals of pods and nodes, and `metering.py` counts GPU-seconds from those changes. `recharging.py`
keeps their models and claimed devices current. `runs.py` has the pods that have lately ended, and
`replacements.py` those that take their place. `live.py` holds what only the leader knows.

The other files each turn one kind of object into a small record: `nodes.py`, `disruption.py`,
`priorities.py`, and `custom.py` for our own kinds. Pods and volume claims are both `consumers.py`:
`pod_wire.py` decodes a pod, `pods.py` and `volumes.py` work out the charge, and `traits.py` and `wishes.py`
read what a queue needs. `stamps.py` and `release_terms.py` have the formats of our annotations.
`storage.py` knows where volumes are, and `failures.py` which nodes keep failing pods.
"""
