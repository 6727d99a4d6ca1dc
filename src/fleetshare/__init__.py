"""Weighted fair shares of CPU, memory and GPUs for Kubernetes.

The commands and the custom resources are the public interface. These modules are internal.
"""

__version__ = "0.1.0"
