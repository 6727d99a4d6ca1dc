"""Describe our types as a tree of `Shape`s, and write that as the structural OpenAPI that CRDs take."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from msgspec import inspect

from fleetshare.api.definition import KeyRule, Rule
from fleetshare.api.fields import Fields


@dataclass(frozen=True)
class Shape:
    type: str
    """object, map, array, string, integer, number, boolean or quantity."""
    keywords: dict[str, Any] = field(default_factory=dict)
    """OpenAPI's bounds, pattern, enum and extensions."""
    description: str = ""
    hint: str = ""
    """The cure for a value that misses the pattern."""
    default: str | int | None = None
    is_late: bool = False
    """Its default, and those of its fields, are not for the API server to fill in."""
    required: bool = False
    fields: dict[str, "Shape"] = field(default_factory=dict)
    item: "Shape | None" = None
    rules: tuple[Rule, ...] = ()
    keys: KeyRule | None = None


@cache
def shape_of(struct: type[Fields]) -> Shape:
    return _shape(inspect.type_info(struct))


def _shape(info: inspect.Type) -> Shape:
    match info:
        case inspect.Metadata(type=inner, extra_json_schema=json_schema, extra=extra):
            keywords, extra = dict(json_schema or {}), extra or {}
            shape = Shape("quantity", extra["schema"]) if "schema" in extra else _shape(inner)
            description = keywords.pop("description", shape.description)
            shape = replace(shape, hint=extra.get("hint", shape.hint), keys=extra.get("keys", shape.keys))
            shape = replace(shape, is_late=extra.get("late", shape.is_late))
            return replace(shape, description=description, keywords=shape.keywords | keywords)
        case inspect.UnionType(types=(inner, inspect.NoneType())):
            return _shape(inner)
        case inspect.StructType(cls=cls, fields=fields):
            shapes = {item.encode_name: _field(item, getattr(cls, "required", ())) for item in fields}
            return Shape("object", fields=shapes, rules=getattr(cls, "rules", ()))
        case inspect.DictType(value_type=item, max_length=most):
            return Shape("map", _given(maxProperties=most), item=_shape(item))
        case inspect.VarTupleType(item_type=item, max_length=most):
            return Shape("array", _given(maxItems=most), item=_shape(item))
        case inspect.LiteralType(values=values):
            return Shape("string", {"enum": list(values)})
        case inspect.StrType(pattern=pattern, max_length=longest):
            return Shape("string", _given(pattern=pattern, maxLength=longest))
        case inspect.IntType(ge=least, le=most):
            return Shape("integer", _given(minimum=least, maximum=most))
        case inspect.FloatType(ge=least, le=most):
            return Shape("number", _given(minimum=least, maximum=most))
        case inspect.BoolType():
            return Shape("boolean")
    raise TypeError(f"no schema for {info}")


def _field(item: inspect.Field, required: tuple[str, ...]) -> Shape:
    """A struct names in `required` the fields that have a default only so that a faulty spec can be held."""
    default = item.default if isinstance(item.default, str | int) and item.default else None
    return replace(_shape(item.type), default=default, required=item.required or item.name in required)


def _given(**keywords: Any) -> dict[str, Any]:
    return {key: value for key, value in keywords.items() if value is not None}


def openapi(struct: type[Fields], *, defaults: bool) -> dict[str, Any]:
    return _openapi(shape_of(struct), defaults)


def _openapi(shape: Shape, defaults: bool) -> dict[str, Any]:
    defaults = defaults and not shape.is_late
    item = shape.item and _openapi(shape.item, defaults)
    rules = [{"rule": rule.cel, "message": rule.message} for rule in shape.rules]
    rules += [shape.keys.validation()] if shape.keys else []
    return _given(
        type={"quantity": None, "map": "object"}.get(shape.type, shape.type),
        description=shape.description or None,
        default=shape.default if defaults else None,
        properties={name: _openapi(inner, defaults) for name, inner in shape.fields.items()} or None,
        required=[name for name, inner in shape.fields.items() if inner.required] or None,
        additionalProperties=item if shape.type == "map" else None,
        items=item if shape.type == "array" else None,
        **shape.keywords,
        **{"x-kubernetes-validations": rules or None},
    )
