"""What the webhook asks the API server, to tell whose a pod is."""

import asyncio
import json
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from fleetshare.admission import review, users
from fleetshare.admission.users import Stamper
from fleetshare.cluster import USER
from fleetshare.cluster.cache.state import State
from fleetshare.kube.errors import UnreachableError


def creation():
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}
    request = {"uid": "1", "operation": "CREATE", "resource": {"resource": "pods"}, "namespace": "n"}
    request |= {"userInfo": {"username": "system:controller"}}
    request["object"] = {"metadata": {"name": "p", "ownerReferences": [owner]}}
    body = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    return review.read(json.dumps(body).encode(), mutating=True, stamping=True).stamping


async def test_reviews_that_come_together_share_one_question_and_a_failure_is_not_kept():
    answers = [UnreachableError("no answer"), {"status": {"allowed": True}}]

    async def create(_):
        await asyncio.sleep(0)
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    owner = {"metadata": {"uid": "1", "annotations": {USER: "ada"}}}
    stamper = Stamper(client := SimpleNamespace(create=create, find=AsyncMock(return_value=owner)), State())
    for is_stamped in (False, True):
        verdicts = await asyncio.gather(*(stamper.admit(creation()) for _ in range(20)))
        assert ["ada" in str(each.patch) for each in verdicts] == [is_stamped] * 20
    assert client.find.await_count == 1


async def test_a_question_that_hangs_is_asked_anew(monkeypatch):
    monkeypatch.setattr(users, "_ASK_SECONDS", 0.01)
    answers = [asyncio.Event().wait(), asyncio.sleep(0, {"status": {"allowed": True}})]
    client = SimpleNamespace(create=lambda _: answers.pop(0), find=AsyncMock(return_value=None))
    stamper = Stamper(client, State())
    with pytest.raises(TimeoutError):
        await stamper.admit(creation())
    assert not (await stamper.admit(creation())).refusal
