"""Ask Prometheus what the DCGM exporter has seen of each pod's GPUs. No text of a user's enters a query."""

import asyncio
from collections import Counter
from typing import NamedTuple
from urllib.parse import urlsplit

import aiohttp
import msgspec

from fleetshare.kube.kinds import Key

_TIMEOUT = aiohttp.ClientTimeout(total=50, sock_connect=5)
_MOST_BYTES = 64 * 2**20
_LOOKS, _MAY_MISS = 24, 2
"""A GPU must have been scraped at nearly all of so many times in the window."""
_WHOLE, _ENGINE = 'DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""}', "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
"""The first is in percent, and wrong for MIG. The second is a fraction, and older GPUs lack it."""
_POD = "fs_namespace, fs_pod"


class QueryError(Exception):
    """It names the cause, and no password."""


class Activity(NamedTuple):
    """By namespace and name."""

    highest: dict[Key, float]
    """In percent, of any of its GPUs in the window."""
    watched: Counter[Key]
    """How many of its GPUs were scraped throughout."""
    present: Counter[Key]
    """And how many are now."""


class _Labels(msgspec.Struct):
    fs_namespace: str = ""
    fs_pod: str = ""


class _Sample(msgspec.Struct):
    metric: _Labels
    value: tuple[float, str]


class _Data(msgspec.Struct):
    result: list[_Sample]


class _Answer(msgspec.Struct):
    data: _Data


def queries(seconds: float) -> tuple[str, str, str]:
    """For each field of `Activity`."""
    window, step = f"{round(1000 * seconds)}ms", f"{max(1, round(1000 * seconds / _LOOKS))}ms"
    highest = f"max_over_time({_WHOLE}[{window}]) or 100 * max_over_time({_ENGINE}[{window}])"
    gpus = f"max by ({_POD}, UUID, GPU_I_ID) ({_by_pod(f'{_WHOLE} or {_ENGINE}')})"
    throughout = f"count_over_time(({gpus})[{window}:{step}]) >= {_LOOKS - _MAY_MISS}"
    return (
        f"max by ({_POD}) ({_by_pod(highest)})",
        f"count by ({_POD}) (({throughout}) and {gpus})",
        f"count by ({_POD}) ({gpus})",
    )


async def activity(session: aiohttp.ClientSession, url: str, seconds: float) -> Activity:
    highest, *counts = [await _ask(session, url, each) for each in queries(seconds)]
    return Activity(highest, *(Counter({key: int(n) for key, n in each.items()}) for each in counts))


def _by_pod(series: str) -> str:
    """Without `honor_labels`, the exporter's own pod has `pod`, and the GPU's has `exported_pod`."""
    for name in ("namespace", "pod"):
        for source in (name, f"exported_{name}"):
            series = f'label_replace({series}, "fs_{name}", "$1", "{source}", "(.+)")'
    return series


async def _ask(session: aiohttp.ClientSession, url: str, query: str) -> dict[Key, float]:
    try:
        where = f"Prometheus at {urlsplit(url).netloc.rpartition('@')[2]}"
        request = session.post(
            f"{url.rstrip('/')}/api/v1/query", data={"query": query}, timeout=_TIMEOUT, allow_redirects=False
        )
        async with request as response:
            if response.status != 200:
                raise QueryError(f"{where} answers {response.status} {response.reason}")
            try:
                await response.content.readexactly(_MOST_BYTES)
            except asyncio.IncompleteReadError as ended:
                samples = msgspec.json.decode(ended.partial, type=_Answer).data.result
                return {(x.metric.fs_namespace, x.metric.fs_pod): float(x.value[1]) for x in samples}
            raise QueryError(f"{where} answers with more than 64 MiB")
    except msgspec.DecodeError:
        raise QueryError(f"{where} answers with something other than a query's result") from None
    except ValueError:
        raise QueryError("The URL of Prometheus is malformed") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        cause = getattr(error, "strerror", None) or (
            "no answer in time" if isinstance(error, TimeoutError) else ""
        )
        raise QueryError(f"{where} cannot be reached ({cause or type(error).__name__})") from None
