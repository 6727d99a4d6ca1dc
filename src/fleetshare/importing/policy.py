"""The settings that Kueue has for each queue or flavor, and we have once."""

from fleetshare.api.sharing import POLICY
from fleetshare.cluster.cache import custom
from fleetshare.importing.flavors import Keys
from fleetshare.importing.kueue import Setup
from fleetshare.kube.kinds import Json


def manifest(setup: Setup, keys: Keys) -> Json:
    spec = {"reclaim": _reclaim(setup), "models": keys.models, "topology": _topology(setup)}
    return custom.kind(POLICY).new("default", spec={name: each for name, each in spec.items() if each})


def _reclaim(setup: Setup) -> str:
    lenders = [each for each in setup.queues.values() if each.parent]
    if all(each.reclaims == "Never" for each in lenders):
        return "Never"
    for each in lenders:
        if each.reclaims != "Any":
            each.spec["preemption"]["reclaimWithinCohort"].remark(
                f"{each.reclaims} becomes reclaim: Evict, which holds for all tenants and all priorities"
            )
    return "Evict"


def _topology(setup: Setup) -> list[str]:
    """The one with the most levels, of those that flavors use. It serves all that are part of it."""
    used = {each.topology for each in setup.flavors.values()}
    ranked = sorted(setup.topologies.items(), key=lambda each: (each[0] not in used, -len(each[1].levels)))
    levels = ranked[0][1].levels if ranked else []
    for _, topology in ranked:
        if [each for each in levels if each in topology.levels] == topology.levels:
            for entry in topology.spec["levels"].entries():
                entry["nodeLabel"].take()
        else:
            topology.spec["levels"].leave(f"a cluster has one topology, and that is {ranked[0][0]}")
    for flavor in setup.flavors.values():
        given = flavor.spec["topologyName"].take()
        if flavor.topology and flavor.topology not in setup.topologies:
            given.leave(f"there is no Topology {flavor.topology}; add it to the input")
    return levels
