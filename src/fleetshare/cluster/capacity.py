"""What `SharePolicy.capacity` makes of what the nodes have."""

from fleetshare.api.sharing import PolicySpec
from fleetshare.cluster.state import Snapshot
from fleetshare.engine import resources


def apply(snapshot: Snapshot, policy: PolicySpec) -> tuple[dict[str, int], set[str]]:
    """Return how much there is of each resource, and those of which that is more than the nodes have.

    What a plain key has beyond its models may come as any model that has no figure of its own. So each of
    those has all of it, and the plain key bounds them together.
    """
    supply, short = snapshot.supply, snapshot.unavailable
    known = dict.fromkeys(snapshot.models.declared, 0) | dict(supply.available)
    figures = {
        key: n for key, n in resources.parse(policy.capacity).items() if key in known or "@" not in key
    }
    known |= {key: known.get(key, 0) if key in short else amount for key, amount in figures.items()}
    rising = {key for key in figures if key not in short and known[key] > supply.installed.get(key, 0)}
    for plain in {resources.plain(key) for key in known if resources.is_model(key)}:
        models = [key for key in known if key.startswith(f"{plain}@")]
        if plain in rising:
            rest = max(0, known[plain] - sum(known[key] for key in models))
            for key in (key for key in models if key not in figures and key not in short and rest):
                known[key] += rest
                rising.add(key)
        elif plain in figures and plain not in short:
            rising.difference_update(models)
        together = sum(known[key] for key in models)
        known[plain] = min(known[plain], together) if plain in figures and plain not in short else together
    return known, {key for key in rising if not resources.is_storage(key)}
