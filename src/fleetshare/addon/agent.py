"""What a program needs to reach a cluster, follow its objects, and run."""

import logging
from collections.abc import Callable, Coroutine
from os import PathLike
from pathlib import Path
from typing import Any

from fleetshare.kube import kubeconfig as kubeconfigs
from fleetshare.kube import logs, signals
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ConfigError
from fleetshare.kube.informer import Informer, Whole
from fleetshare.kube.kinds import Json, Key, Kind


def connect(kubeconfig: str | PathLike[str] | None = None, context: str | None = None) -> Client:
    """Use as `async with`. Without a file, the cluster is found as kubectl does, or in-cluster.

    The kubeconfig, and the certificates and tokens that it names, are read again as they are rotated.
    """
    return Client(kubeconfigs.find(Path(kubeconfig) if kubeconfig else None, context))


def watch(
    client: Client,
    kind: Kind,
    on_change: Callable[[Key, Json | None, Json | None], None],
    *,
    namespace: str = "",
    label_selector: str = "",
) -> Informer[Json]:
    """An informer of whole objects. `on_change((namespace, name), old, new)` must be quick, and not raise."""
    selectors = {"labelSelector": label_selector} if label_selector else {}
    head = {"apiVersion": kind.api_version, "kind": kind.kind}  # the items of a list may lack these
    return Informer(
        client,
        kind,
        Whole,
        lambda whole: head | whole.manifest,
        on_change,
        namespace=namespace,
        selectors=selectors,
    )


def run(main: Coroutine[Any, Any, None]) -> None:
    """Run until it ends, or until SIGINT or SIGTERM cancels it. Logs are JSON, unless logging is set up."""
    if not logging.getLogger().handlers:
        logs.configure("info")
    try:
        signals.run_until_stopped(main)
    except ConfigError as error:
        raise SystemExit(f"error: {error}") from None
