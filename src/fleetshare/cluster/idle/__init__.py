"""Find the pods whose GPUs do nothing: `prometheus.py` asks, and `watch.py` keeps the answer in the state."""
