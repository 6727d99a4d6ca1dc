"""Give an allocator to each namespace that a QuotaGroup's `members` selects.

`selection.py` knows which groups select a namespace, and what should be written there. `allocators.py` has
the format of those allocators, and `reconciler.py` writes them.
"""
