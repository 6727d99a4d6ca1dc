"""From the user's files to a preview, of the fleet or of the cluster."""

from collections.abc import Sequence
from functools import partial

from fleetshare.api.fleet import FLEET_ALLOCATOR
from fleetshare.api.sharing import GROUP
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.custom import CustomWire
from fleetshare.cluster.cache.feeds import Feed, of_devices, of_shares
from fleetshare.cluster.cache.state import State
from fleetshare.files import manifests
from fleetshare.files.manifests import Remarks
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ForbiddenError, KubeError, NotFoundError
from fleetshare.kube.kinds import NAMESPACE
from fleetshare.preview import cluster, fleet
from fleetshare.preview.cluster import NodeChanges
from fleetshare.preview.outcome import Preview
from fleetshare.report import fleet_view, status, words
from fleetshare.report.plan import stop_at_errors

_OF_HUB = Feed(
    custom.kind(FLEET_ALLOCATOR), CustomWire, partial(custom.read, FLEET_ALLOCATOR), lambda *_: None
)


async def run(client: Client, paths: Sequence[str], of_nodes: NodeChanges) -> Preview:
    state, remarks = State(), Remarks()
    found = list(manifests.find(paths, (*of_shares(state), *of_devices(state), _OF_HUB), remarks))
    stop_at_errors(remarks)
    kinds = {each.feed.kind.kind for each in found}
    is_local = bool(of_nodes or kinds - {FLEET_ALLOCATOR.kind, GROUP.kind, NAMESPACE.kind})
    if is_local and FLEET_ALLOCATOR.kind in kinds:
        raise KubeError(
            "a preview is of the fleet or of one cluster; put the FleetAllocators in one of their own"
        )
    try:
        if not is_local and (view := await fleet_view.read(client)):
            of_fleet = [each for each in found if each.feed.kind != NAMESPACE]
            made = await fleet.preview(client, view, of_fleet, remarks)
        elif FLEET_ALLOCATOR.kind in kinds:
            raise KubeError(
                "FleetAllocators belong on a hub, and this is none that you may read; check --context"
            )
        else:
            made = await cluster.preview(client, found, of_nodes, remarks)
    except ForbiddenError as error:
        raise KubeError(f"{error}. A preview takes the ClusterRole fleetshare-reader") from None
    except NotFoundError:
        raise KubeError(status.NO_CRDS) from None
    if remarks.skipped:
        remarks.notes.append(f"not previewed: {words.some(remarks.skipped)}")
    made.warnings[:0] = remarks.notes
    return made
