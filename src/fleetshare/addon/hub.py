"""The manager's caches of a hub, and its writes, each of which is conditional on what it has seen."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any

from fleetshare.addon import names, works
from fleetshare.addon.agent import watch
from fleetshare.addon.versions import Api
from fleetshare.addon.works import Work
from fleetshare.kube.client import Client
from fleetshare.kube.events import Recorder
from fleetshare.kube.informer import Informer, Whole
from fleetshare.kube.kinds import Json, Key, Kind, Meta, controlled_by

_MOST_WRITES = 32


class Hub:
    def __init__(
        self,
        client: Client,
        api: Api,
        addon_names: Collection[str],
        *,
        registers: bool,
        changed: Callable[[Key], None],
    ) -> None:
        """`changed` is told of a cluster and an add-on. An empty name stands for all."""
        self.client, self.api, self.events = client, api, Recorder(client, "addon-manager")
        self.writes = asyncio.Semaphore(_MOST_WRITES)
        self.works: dict[Key, dict[Key, Work]] = {}
        """By add-on, and by their own key. So are the next."""
        self.requests: dict[Key, dict[str, Json]] = {}
        self.hosted: dict[Key, set[str]] = {}
        """By hosting cluster and add-on: the clusters that name it."""
        self.configured: dict[tuple[str, tuple[str, str], Key], set[str]] = {}
        """By add-on, and by the group, resource and key of a config: the clusters that refer to it."""
        self._changed = changed
        ours = f"{names.ADDON_NAME} in ({','.join(sorted(addon_names))})"
        self.clusters = watch(client, names.CLUSTER, lambda key, _old, _new: changed((key[1], "")))
        self.managements = watch(client, api.management, lambda key, _old, _new: changed(key))
        self.addons = {name: self._named(name) for name in addon_names}
        self.work_informer = Informer(
            client, names.WORK, Whole, works.read, self._put_work, selectors={"labelSelector": ours}
        )
        self.registering: dict[Kind, Informer[Json]] = {}
        if registers:
            self.registering = {
                kind: watch(client, kind, put, label_selector=ours)
                for kind, put in (
                    (names.ROLE, self._put_right),
                    (names.ROLE_BINDING, self._put_right),
                    (names.CSR, self._put_request),
                )
            }

    @property
    def informers(self) -> list[Informer[Any]]:
        return [
            self.clusters,
            self.managements,
            *self.addons.values(),
            self.work_informer,
            *self.registering.values(),
        ]

    async def patch(
        self, informer: Informer[Json], present: Json, patch: Json, subresource: str = ""
    ) -> Json:
        meta = present["metadata"]
        patch = patch | {"metadata": patch.get("metadata", {}) | {"resourceVersion": meta["resourceVersion"]}}
        async with self.writes:
            written = await self.client.patch(
                informer.kind, meta["name"], meta.get("namespace", ""), patch, subresource
            )
        informer.learn(written)
        return written

    async def put(self, informer: Informer[Any], manifest: Json) -> Json:
        """Create it, or if it has a `resourceVersion`, replace that."""
        async with self.writes:
            write = self.client.replace if "resourceVersion" in manifest["metadata"] else self.client.create
            written = await write(manifest)
        informer.learn(written)
        return written

    async def delete(self, kind: Kind, meta: Json) -> None:
        if "deletionTimestamp" not in meta:
            async with self.writes:
                await self.client.delete(
                    kind, meta["name"], meta["namespace"], {"preconditions": {"uid": meta["uid"]}}
                )

    def warn(self, addon: Json, reason: str, message: str) -> None:
        meta = addon["metadata"]
        self.events.record(
            self.api.addon, Meta(meta["name"], meta["namespace"], meta["uid"]), reason, message, warning=True
        )

    def owner(self, addon: Json) -> Json:
        return controlled_by(self.api.addon, addon["metadata"]["name"], addon["metadata"]["uid"])

    def _named(self, name: str) -> Informer[Json]:
        return Informer(
            self.client,
            self.api.addon,
            Whole,
            lambda whole: whole.manifest,
            self._put_addon,
            selectors={"fieldSelector": f"metadata.name={name}"},
        )

    def _put_addon(self, key: Key, old: Json | None, new: Json | None) -> None:
        cluster, name = key
        for addon, change in ((old, set.discard), (new, set.add)):
            places: list[tuple[dict[Any, set[str]], object]] = [
                (self.configured, (name, kind_named(each), key_named(each.get("desiredConfig") or {})))
                for each in (addon or {}).get("status", {}).get("configReferences") or ()
            ]
            if addon and (hosting := addon["metadata"].get("annotations", {}).get(names.HOSTING_CLUSTER)):
                places.append((self.hosted, (hosting, name)))
            for index, place in places:
                change(index.setdefault(place, set()), cluster)
                if not index[place]:
                    del index[place]
        # Or an error whose text differs each time would have us write without end.
        if old is None or new is None or _without_messages(old) != _without_messages(new):
            self._changed(key)

    def _put_work(self, key: Key, old: Work | None, new: Work | None) -> None:
        self._index(self.works, key, old.addon if old else None, new.addon if new else None, new)

    def _put_request(self, key: Key, old: Json | None, new: Json | None) -> None:
        def addon(request: Json | None) -> Key | None:
            """Only while there may be something left to do."""
            if request is None or request.get("status", {}).get("certificate"):
                return None
            labels = request["metadata"]["labels"]
            return labels.get(names.CLUSTER_NAME) or "?", labels[names.ADDON_NAME]

        self._index(self.requests, key[1], addon(old), addon(new), new)

    def _put_right(self, key: Key, old: Json | None, new: Json | None) -> None:
        for each in filter(None, (old, new)):
            self._changed((key[0], each["metadata"]["labels"][names.ADDON_NAME]))

    def _index(
        self, index: dict[Key, dict[Any, Any]], key: object, old: Key | None, new: Key | None, record: object
    ) -> None:
        if old is not None:
            del index[old][key]
            if not index[old]:
                del index[old]
        if new is not None:
            index.setdefault(new, {})[key] = record
        for addon in {old, new}:
            if addon is not None:
                self._changed(addon)


def _without_messages(addon: Json) -> Json:
    status = addon.get("status") or {}
    conditions = [each | {"message": ""} for each in status.get("conditions") or ()]
    metadata = addon["metadata"] | {"resourceVersion": ""}
    return addon | {"metadata": metadata, "status": status | {"conditions": conditions}}


def kind_named(reference: Json) -> tuple[str, str]:
    """The group and resource in a reference to a config."""
    return reference.get("group", ""), reference.get("resource", "")


def key_named(referent: Json) -> Key:
    return referent.get("namespace", ""), referent.get("name", "")
