"""GPU models: which nodes have which, and what that makes of a pod.

`products.py` and `gke.py` read node labels, and `declared.py` the models that the policy names. From those
`catalog.py` knows each node's model and its value. `reach.py` finds the models that a pod could land on,
and `charging.py` gives pods and nodes the keys of theirs. `naming.py` keeps a pod to nodes by their names.
"""
