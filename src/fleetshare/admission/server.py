"""The webhook's HTTP endpoints."""

import asyncio
import logging
import time
from collections.abc import Callable

from aiohttp import web
from prometheus_client import Histogram

from fleetshare.admission import budgets, gating, review, suspending, time_limits
from fleetshare.admission.conditions import MOST_ITEMS
from fleetshare.admission.devices import Allowances
from fleetshare.admission.gatekeeper import Gatekeeper
from fleetshare.admission.identity import Identity
from fleetshare.admission.reserver import Reserver
from fleetshare.admission.review import Verdict
from fleetshare.admission.users import Stamper
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.problems import without_token
from fleetshare.cluster.workloads.batch import SPARED
from fleetshare.kube.errors import KubeError

_LARGEST_BODY = 7 * 2**20  # an update carries two objects, of up to 3 MiB each
_READ_SECONDS, _ANSWER_SECONDS = 5, 9  # the API server waits for 10
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

_TOO_LARGE = (
    "this object is too large to check: over 7 MiB of JSON, with its old version; move data to a ConfigMap"
)
_REFUSALS = {
    "fence": "this write comes from a Fleetshare replica that no longer leads",
    "job": f"only Fleetshare sets the annotation {SPARED}; leave it as it is",
    "size": f"a pod may have at most {MOST_ITEMS} containers, resource limits, gates or owners; use fewer",
    "fleet": "this allocator holds the cluster's part of a fleet's share and limit; "
    "change or delete its FleetAllocator on the hub",
}
"""By route, where the webhook's conditions have said all."""

log = logging.getLogger(__name__)


class Server:
    def __init__(
        self,
        identity: Identity,
        gatekeeper: Gatekeeper,
        reserver: Reserver,
        stamper: Stamper,
        allowances: Allowances,
        state: State,
        is_ready: Callable[[], bool],
    ) -> None:
        self.draining = False
        """Once set, every answer closes its connection, so that the API server moves to another replica."""
        self.seconds = Histogram(
            "fleetshare_admission_seconds",
            "From a review's arrival to its answer.",
            ["webhook"],
            buckets=_BUCKETS,
            registry=None,
        )
        self.app = web.Application()
        routes = "|".join(
            [
                "review",
                "probe",
                "gate",
                "guard",
                "reserve",
                "suspend",
                "stamp",
                "budget",
                "allow",
                "allocation",
                *_REFUSALS,
            ]
        )
        # The prefix is that of --webhook-url, for a proxy that routes by path.
        self.app.router.add_post(
            f"/{{prefix:(?:[^/]+/)*}}{{what:{routes}}}/{{revision}}/{{token}}", self._handle
        )
        self._identity, self._state, self._is_ready = identity, state, is_ready
        self._gatekeeper, self._reserver, self._stamper = gatekeeper, reserver, stamper
        self._allowances = allowances

    async def _handle(self, request: web.Request) -> web.Response:
        """Under `whenDown: Allow` an HTTP error lets the write in, so what we cannot judge is refused."""
        route, began = request.match_info["what"], time.monotonic()
        if not await self._identity.accepts(request.match_info["token"]):
            return web.Response(status=403, text="this is not the URL in the webhook configuration\n")
        try:
            async with asyncio.timeout(_READ_SECONDS):
                body = await _start_of(request)
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            return web.Response(status=408, text="the review did not arrive in time\n")
        if not self._is_ready():
            return web.Response(status=503, text="the caches are not full yet\n")
        uid, status = review.request_of(body), 0
        try:
            if len(body) > _LARGEST_BODY:
                status, verdict = 413, Verdict(_TOO_LARGE)
            else:
                change = _read(body, route)
                uid = change.request
                async with asyncio.timeout(began + _ANSWER_SECONDS - time.monotonic()):
                    verdict = await self._judge(change, route, request.match_info["revision"])
        except review.MalformedError as error:
            status, verdict = 400, Verdict(f"Fleetshare cannot read this object: {error}")
        except TimeoutError:
            verdict = Verdict("Fleetshare could not decide in time; try again", status=503)
        except KubeError as error:
            log.warning("cannot judge a review", extra={"webhook": route, "error": without_token(str(error))})
            verdict = Verdict("Fleetshare could not ask the API server; try again", status=503)
        except Exception:
            log.exception("cannot judge a review", extra={"webhook": route})
            verdict = Verdict("Fleetshare failed on this object; its log says why", status=503)
        if not uid:
            return web.Response(status=status or 400, text=f"{verdict.refusal}\n")
        response = web.Response(body=review.answer(uid, verdict), content_type="application/json")
        self.seconds.labels(route).observe(time.monotonic() - began)
        if self.draining:
            response.force_close()
        return response

    async def _judge(self, change: review.Change, route: str, revision: str) -> Verdict:
        if route == "probe":
            return Verdict(f"probe {revision}")
        if self._state.paused:
            return Verdict()
        if route in _REFUSALS:
            return Verdict(_REFUSALS[route])
        if route == "suspend":
            return suspending.judge(change)
        if route == "allow":
            return await self._allowances.fix(change)
        if route == "allocation":
            return await self._allowances.judge_allocation(change)
        change, write = change.with_models(self._state.models), change.stamping
        if route in ("stamp", "gate"):
            verdict = gating.gate(change, self._state) if route == "gate" else Verdict()
            if verdict.refusal or write is None or (write.old and route == "gate"):
                return verdict
            timed = time_limits.judge(write, self._state)
            stamped = timed if timed.refusal else await self._stamper.admit(write)
            warnings = verdict.warnings + timed.warnings + stamped.warnings
            return (
                stamped
                if stamped.refusal
                else Verdict(warnings=warnings, patch=verdict.patch + stamped.patch)
            )
        if route == "guard":
            why = await self._stamper.refuses_bump(write) if write and write.old else ""
            return Verdict(why) if why else gating.guard(change)
        if route == "budget":
            return budgets.judge(change, self._state)
        if route == "reserve":
            return await self._reserver.admit(change)
        return await self._allowances.shared(change, lambda each: self._gatekeeper.admit(each, revision))


def _read(body: bytes, route: str) -> review.Change:
    if route == "suspend":
        return review.read_job(body)
    return review.read(
        body,
        mutating=route in ("gate", "stamp", "allow", *_REFUSALS),
        stamping=route in ("gate", "guard", "stamp", "allow", "allocation"),
    )


async def _start_of(request: web.Request) -> bytes:
    """The whole body, or more of it than a review may have."""
    try:
        return await request.content.readexactly(_LARGEST_BODY + 1)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
