"""Change part of an object whose version is no use as a condition, as others keep writing the rest."""

import msgspec

from fleetshare.kube.client import JSON_PATCH, Client
from fleetshare.kube.errors import ApiError, ConflictError
from fleetshare.kube.kinds import Json


async def edit(
    client: Client, path: str, changes: list[Json], uid: str, generation: int | None = None
) -> Json:
    """Apply a JSON patch, on condition that the object still has this UID and generation."""
    conditions = {"uid": uid} if generation is None else {"uid": uid, "generation": generation}
    tests = [
        {"op": "test", "path": f"/metadata/{name}", "value": value} for name, value in conditions.items()
    ]
    try:
        answer = await client.request("PATCH", path, [*tests, *changes], None, JSON_PATCH)
    except ApiError as error:
        if error.status == 422 and " is invalid" not in str(error):  # a failed test has no reason of its own
            raise ConflictError(409, "the object has changed") from None
        raise
    return msgspec.json.decode(answer, type=Json)


def put(path: str, value: object) -> Json:
    return {"op": "add", "path": path, "value": value}


def annotate(notes: dict[str, str] | None, wanted: dict[str, str]) -> list[Json]:
    """The patch for an object that has these annotations. An empty text stands for none."""
    changed = {name: text for name, text in wanted.items() if (notes or {}).get(name) != (text or None)}
    if changed and not notes:
        return [put("/metadata/annotations", changed)]
    paths = {f"/metadata/annotations/{name.replace('/', '~1')}": text for name, text in changed.items()}
    return [put(path, text) if text else {"op": "remove", "path": path} for path, text in paths.items()]
