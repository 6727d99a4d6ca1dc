"""Who goes next, for whom room is held, and who is evicted. `core.Queue` is the way in."""
