"""Any body gets a verdict or a MalformedError."""

import json
from functools import cache

import msgspec
from hypothesis import example, given
from hypothesis import strategies as st

from fleetshare.admission import gating, judge, native, review
from fleetshare.cluster.cache.feeds import of_queue, of_shares
from fleetshare.cluster.cache.state import State
from tests.fuzz.damage import EDITS, damaged, encode, examples, garbled
from tests.fuzz.samples import CLAIM, OBJECTS, RUNNING_POD, WAITING_POD


def asking(plural, new, old=None, **fields):
    request = {"uid": "request", "namespace": "team", "resource": {"resource": plural}, "dryRun": False}
    request |= {"operation": "UPDATE" if old else "CREATE", "object": new, "oldObject": old, **fields}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


REVIEWS = [
    asking("pods", WAITING_POD),
    asking("pods", RUNNING_POD),
    asking("pods", WAITING_POD | {"spec": WAITING_POD["spec"] | {"schedulingGates": []}}, WAITING_POD),
    asking("pods", RUNNING_POD, RUNNING_POD, subResource="resize"),
    asking("persistentvolumeclaims", CLAIM),
    asking("persistentvolumeclaims", CLAIM, CLAIM),
]


@cache
def cluster():
    state = State()
    feeds = {feed.kind.plural: feed for feed in (*of_shares(state), *of_queue(state))}
    for plural, manifest in OBJECTS:
        feed, meta = feeds[plural], manifest["metadata"]
        feed.put((meta["namespace"], meta["name"]), None, feed.read(msgspec.convert(manifest, feed.wire)))
    return state


def answers(body, *, mutating):
    """Of each webhook that reads a body in this way."""
    state = cluster()
    change = review.read(body, mutating=mutating).with_models(state.models)
    if mutating:
        verdicts = [gating.gate(change, state)]
    else:
        limits = state.limits.of(change.namespace)
        books = {limit: limit.stored_book() for limit in limits}
        verdicts = [
            gating.guard(change),
            review.Verdict(native.refusal(change, state.quotas.get(change.namespace, ()))),
            review.Verdict(judge.too_large(change, limits), warnings=judge.warnings(change, limits)),
            judge.decide(change, books, 0, set()),
        ]
        for limit, book in books.items():
            json.dumps(limit.status_for(book, {}))
    return [json.loads(review.answer(change.request, each))["response"] for each in verdicts]


def check(body):
    for mutating in (False, True):
        try:
            responses = answers(body, mutating=mutating)
        except review.MalformedError as error:
            assert 0 < len(str(error).encode()) < 1000
        else:
            assert all(each["allowed"] or each["status"]["message"] for each in responses)


def test_the_samples_reach_every_webhook():
    assert not any(each.subject.faults for each in cluster().limits.of("team"))
    found = [each for one in REVIEWS for way in (False, True) for each in answers(encode(one), mutating=way)]
    assert {(each["uid"], each["allowed"]) for each in found} == {("request", True), ("request", False)}


@examples(250)
@given(st.sampled_from(REVIEWS), EDITS)
def test_a_review_with_damaged_fields(valid, edits):
    check(encode(damaged(valid, edits)))


@examples(100)
@example(encode(REVIEWS[1]).replace(b'Seconds": 30', b'Seconds": 1' + b"0" * 400))
@given(garbled(st.sampled_from(REVIEWS)) | st.binary())
def test_a_review_with_damaged_bytes(body):
    check(body)
