"""Weighted fair shares of CPU, memory and GPUs for Kubernetes.

The commands, the custom resources and `fleetshare.addon` are public. The other modules are internal.
"""

__version__ = "0.2.0"
