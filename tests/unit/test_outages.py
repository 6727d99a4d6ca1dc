"""What a replica does just as its link to the API server fails, or is back."""

import asyncio
import json
from types import SimpleNamespace
from unittest import mock

import msgspec
from aiohttp.test_utils import TestClient, TestServer

from fleetshare.admission.server import Server
from fleetshare.cluster.cache.state import State
from fleetshare.kube.client import Page
from fleetshare.kube.errors import UnreachableError
from fleetshare.kube.informer import Informer, OnlyMeta
from fleetshare.kube.kinds import POD


class Link:
    def __init__(self):
        self.watches, self.is_cut = asyncio.Queue(), asyncio.Event()

    async def pages(self, *_):
        yield msgspec.json.decode(b'{"metadata": {"resourceVersion": "1"}, "items": []}', type=Page)

    async def watch(self, *_):
        yield []
        self.watches.put_nowait(None)
        await self.is_cut.wait()
        self.is_cut.clear()
        raise UnreachableError("cut")


async def test_a_resumed_watch_is_not_trusted_at_once():
    informer = Informer(link := Link(), POD, OnlyMeta, lambda each: each, lambda *_: None)
    task = asyncio.create_task(informer.run())
    await link.watches.get()
    assert informer.has_watched_for(60)
    link.is_cut.set()
    await link.watches.get()
    assert (informer.has_watched_for(60), informer.has_watched_for(0)) == (False, True)
    task.cancel()


async def test_a_review_that_needs_the_api_server_is_refused_with_no_error_logged(caplog):
    identity = SimpleNamespace(accepts=mock.AsyncMock(return_value=True))
    allowances = SimpleNamespace(judge_allocation=mock.AsyncMock(side_effect=UnreachableError("cut")))
    server = Server(identity, None, None, None, allowances, State(), lambda: True)
    claim = {"metadata": {"name": "c", "namespace": "n"}}
    request = {"uid": "u", "namespace": "n", "operation": "UPDATE", "object": claim, "oldObject": claim}
    request["resource"] = {"group": "resource.k8s.io", "version": "v1", "resource": "resourceclaims"}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    async with TestClient(TestServer(server.app)) as client:
        answer = await client.post("/allocation/1/token", data=json.dumps(review))
        response = (await answer.json())["response"]
    assert (response["allowed"], response["status"]["code"]) == (False, 503)
    assert [each.levelname for each in caplog.records if each.name.startswith("fleetshare")] == ["WARNING"]
