import msgspec

from fleetshare.kube.client import Page
from fleetshare.kube.informer import Informer, Kept, OnlyMeta
from fleetshare.kube.kinds import POD


def pod(name, version):
    return {"metadata": {"name": name, "namespace": "n", "resourceVersion": str(version)}}


class Lister:
    async def pages(self, *_):
        self.meanwhile()
        body = {"metadata": {"resourceVersion": str(self.version)}, "items": self.items}
        yield msgspec.json.decode(msgspec.json.encode(body), type=Page)


async def test_a_list_undoes_only_what_was_learned_of_earlier_times():
    lister = Lister()
    informer = Informer(lister, POD, OnlyMeta, lambda each: each.metadata.resource_version, lambda *_: None)

    async def listing(version, items, learned=()):
        lister.version, lister.items, lister.meanwhile = (
            version,
            items,
            lambda: list(map(informer.learn, learned)),
        )
        await informer.load()
        return {name: int(at) for (_, name), at in informer.records.items()}

    assert await listing(5, [pod("a", 1), pod("b", 2)]) == {"a": 1, "b": 2}
    learned = [pod("a", 20), pod("gone", 7), pod("new", 21)]
    assert await listing(10, [pod("a", 1)], learned) == {"a": 20, "new": 21}
    assert await listing(3, [pod("a", 1)]) == {"a": 1}  # etcd was restored


async def test_records_that_are_kept_elsewhere_are_compared_and_others_there_are_left_alone():
    lister, stored, changes = Lister(), {"n": {"expected": "not ours"}}, []

    def store(key, old, new):
        changes.append((key[1], old, new))
        stored["n"].pop(key[1], None)
        stored["n"] |= {key[1]: new} if new else {}

    informer = Informer(lister, POD, OnlyMeta, lambda each: each.metadata.resource_version, store)
    informer.records, lister.meanwhile = Kept(stored, str.isdecimal), lambda: None
    for lister.version, lister.items in ((5, [pod("a", 1), pod("b", 2)]), (9, [pod("a", 1), pod("c", 8)])):
        await informer.load()
    assert changes == [("a", None, "1"), ("b", None, "2"), ("b", "2", None), ("c", None, "8")]
    assert dict(informer.records) == {("n", "a"): "1", ("n", "c"): "8"}
    assert stored["n"]["expected"] == "not ours"
