"""`make e2e`: the chart and the image, on a real kubelet."""


class Failure(Exception):
    """The run cannot go on. The text says why."""
