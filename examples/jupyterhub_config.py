"""Notebooks that wait in a queue, and are never evicted. By default a spawn fails after 60 s."""

c = get_config()  # noqa: F821

c.KubeSpawner.start_timeout = 30 * 60
c.KubeSpawner.extra_resource_limits = {"nvidia.com/gpu": "1"}
# Such pods don't borrow, so give their tenant a guarantee.
c.KubeSpawner.extra_annotations = {"fleetshare.dev/reclaimable": "false"}
