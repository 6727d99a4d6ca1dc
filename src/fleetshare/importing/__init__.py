"""`fleetshare import kueue`: our manifests for a Kueue set-up.

`sources` gets Kueue's objects, and `kueue` checks them. `flavors` makes models of the flavors, `tree` makes
groups and allocators of the queues, and `policy` has the rest. Each takes the fields that it carries over,
and `fields` lists whatever none has taken. `running` prints the result.
"""
