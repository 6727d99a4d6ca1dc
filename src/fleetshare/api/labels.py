"""Labels, and selectors of them."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from fleetshare.api.definition import KeyRule, Rule
from fleetshare.api.fields import Fields, doc
from fleetshare.engine import selectors

_PART = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
DOMAIN = f"{_PART}([.]{_PART}){{0,9}}"
NAME = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
LABEL_KEY = f"^({DOMAIN}/)?{NAME}$"
LABEL_VALUE = f"^({NAME})?$"

_HINT = {"hint": "use up to 63 letters, digits, '-', '_' and '.'"}
LabelKey = Annotated[str, Meta(pattern=LABEL_KEY, extra=_HINT)]
Labels = Annotated[
    dict[str, Annotated[str, Meta(pattern=LABEL_VALUE, extra=_HINT)]],
    Meta(max_length=64, extra={"keys": KeyRule(LABEL_KEY, "write a label like job or example.com/job")}),
]
Operator = Annotated[Literal["In", "NotIn", "Exists", "DoesNotExist"], doc("How to compare.")]
Values = Annotated[tuple[str, ...], doc("For `In` and `NotIn`.")]
VALUES_FIT_OPERATOR = Rule(
    "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    lambda each: (each.get("operator") in ("In", "NotIn")) == bool(each.get("values")),
    "give values with In and NotIn, and none with Exists and DoesNotExist",
)


class LabelRequirement(Fields, frozen=True):
    rules: ClassVar = (VALUES_FIT_OPERATOR,)

    key: Annotated[LabelKey, doc("The label.")]
    operator: Operator
    values: Values = ()


class LabelSelector(Fields, frozen=True):
    match_labels: Annotated[Labels, doc("Labels that must have these values.")] = {}
    match_expressions: Annotated[
        tuple[LabelRequirement, ...], Meta(max_length=64), doc("All must hold.")
    ] = ()

    @property
    def requirements(self) -> tuple[selectors.Requirement, ...]:
        return selectors.of(self.match_labels.items(), self.match_expressions)
