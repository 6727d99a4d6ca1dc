"""The workloads that an admin adds, whose pods say how many they are."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from fleetshare.api.workloads import CountSource
from fleetshare.cluster.cache import traits
from fleetshare.cluster.workloads.layouts import Layout, Part
from fleetshare.engine.selectors import Requirement
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ConflictError
from fleetshare.kube.kinds import POD, Wire


class Sample(NamedTuple):
    """One pod of the job."""

    client: Client
    namespace: str
    name: str
    labels: Mapping[str, str]


class _Variable(Wire):
    name: str = ""
    value: str = ""


class _Container(Wire):
    env: tuple[_Variable, ...] = ()


class _Spec(Wire):
    containers: tuple[_Container, ...] = ()


class _Meta(Wire):
    annotations: dict[str, str] = {}


class _Pod(Wire):
    metadata: _Meta
    spec: _Spec = msgspec.field(default_factory=_Spec)


async def stated(source: CountSource, heads: tuple[Requirement, ...] | None, sample: Sample) -> Layout:
    if source.label:
        where, text = f"label {source.label}", sample.labels.get(source.label)
    elif source.annotation:
        where = f"annotation {source.annotation}"
        text = (await _pod(sample)).metadata.annotations.get(source.annotation)
    else:
        variables = (each for one in (await _pod(sample)).spec.containers for each in one.env)
        where, text = (
            f"variable {source.env}",
            next((v.value for v in variables if v.name == source.env), None),
        )
    if (size := traits.count(text)) is None:
        return no_count(where)
    return Layout((*([] if heads is None else [Part(heads, size, "head")]), Part((), size)))


def no_count(where: str) -> Layout:
    return Layout(warning=f'its {where} is no count of pods, such as "4"')


async def _pod(sample: Sample) -> _Pod:
    if (pod := await sample.client.find(POD, sample.name, sample.namespace)) is None:
        raise ConflictError(409, "the pod has just gone")
    return msgspec.convert(pod, _Pod)
