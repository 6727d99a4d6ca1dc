"""Write docs/api.md: `python -m fleetshare.api.reference`."""

from collections.abc import Iterator

from fleetshare.api.catalog import DEFINITIONS
from fleetshare.api.schema import Shape, shape_of
from fleetshare.api.sharing import ALLOCATOR

_INTRO = """\
# API reference

Generated from the types in `src/fleetshare/api` by `make docs`.

A *resource map* gives a Kubernetes quantity of zero or more for each resource, such as
`{cpu: 500m, memory: 6Gi, nvidia.com/gpu: 2}`. `kubectl get fleetshare -A` lists the objects of all kinds.
[Conditions](conditions.md) lists the reasons that `Ready` can give.
"""


def markdown() -> str:
    lines = [_INTRO]
    for definition in DEFINITIONS:
        scope = "namespaced" if definition.namespaced else "cluster-scoped"
        lines += [
            f"## {definition.kind}\n",
            f"`{definition.api_version}`, {scope}. {definition.description}\n",
        ]
        if definition.is_internal:
            continue
        lines += ["| Field | Type | Default | Meaning |", "|---|---|---|---|"]
        lines += [
            *_rows("spec", shape_of(definition.spec)),
            *_rows("status", shape_of(definition.status)),
            "",
        ]
    return "\n".join(lines)


def _rows(path: str, shape: Shape) -> Iterator[str]:
    for name, field in shape.fields.items():
        default = "required" if field.required else "" if field.default is None else f"`{field.default}`"
        rules = "".join(f" {rule.message.capitalize()}." for rule in field.rules)
        yield f"| `{path}.{name}` | {_type(field)} | {default} | {field.description}{rules} |"
        if field.fields != shape_of(ALLOCATOR.spec).fields:  # a template's are listed already
            yield from _rows(f"{path}.{name}", field)
        if field.item is not None and name != "conditions":
            yield from _rows(f"{path}.{name}[]", field.item)


def _type(shape: Shape) -> str:
    if shape.item is not None:
        if shape.type == "map":
            return "resource map" if shape.item.type == "quantity" else f"map of {shape.item.type}s"
        return f"list of {shape.item.type}s"
    if "enum" in shape.keywords:
        return ", ".join(f"`{value}`" for value in shape.keywords["enum"])
    if "maximum" in shape.keywords:
        return f"{shape.keywords['minimum']} to {shape.keywords['maximum']:,}"
    return shape.type


if __name__ == "__main__":
    print(markdown(), end="")
