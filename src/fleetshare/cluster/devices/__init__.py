"""Dynamic resource allocation: claimed devices, counted as the resources that a device plugin would offer.

`slices.py` and `claims.py` read Kubernetes' objects, and `cel.py` judges their selectors. `overlap.py` says
what each device counts for, and `inventory.py` what each node has. `demand.py` finds the most that a claim
could get. `charging.py` gives that to pods, in the form of `claimed.py`, and `sharing.py` says which pod
pays for a shared claim.
"""
