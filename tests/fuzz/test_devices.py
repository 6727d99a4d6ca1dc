"""Damaged ResourceSlices, classes and claims, and pods that use them."""

from contextlib import suppress

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from fleetshare.cluster.cache.feeds import of_devices
from tests import dra
from tests.cluster.world import pod
from tests.fuzz.damage import EDITS, damaged, examples
from tests.helpers import GPU
from tests.unit.test_devices import COUNTERS, CUT, GATED, Cache, allocated, node

CLAIM = dra.claim("a", "c", [dra.ask(0), dra.ask(1, dra.LARGE)])
SUSPECTS = [
    dra.device_class(dra.MIG, extendedResourceName="example.com/slice"),
    dra.resource_slice("cut", CUT[:3], sharedCounters=[COUNTERS]),
    dra.template("a", "t", dra.ask(2, of=dra.MIG)),
    allocated(CLAIM, "cut", "card"),
]
OTHERS = [
    *(
        dra.device_class(),
        *node("sound", dra.gpus(8)),
        node("cut", [])[0],
        dra.template("a", "own", dra.ask(2)),
    ),
    pod("a", "p", **dra.from_template("own"), nodeSelector={"kubernetes.io/hostname": "sound"}),
    pod("a", "q", **dra.from_template("t"), **GATED),
    pod("a", "r", **dra.named("c"), nodeName="cut"),
]


@examples(150)
@given(st.sampled_from(SUSPECTS), EDITS)
def test_a_damaged_object_is_skipped_or_taken_in_and_leaves_the_rest_alone(sound, edits):
    cache = Cache(*SUSPECTS, *OTHERS)
    feed = next(each for each in of_devices(cache.state) if each.kind.kind == sound["kind"])
    manifest, record = damaged(sound, edits) | {key: sound[key] for key in ("kind", "metadata")}, None
    with suppress(ValueError, OverflowError):  # as the informer does
        record = feed.read(msgspec.convert(manifest, feed.wire))
    cache.put(manifest if record else sound, gone=not record)
    assert cache.pool[GPU] >= 8 and cache.gpus()[GPU] == 2
