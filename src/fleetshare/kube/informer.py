"""A cache of one kind of object, kept current by listing and then watching."""

import asyncio
import logging
import random
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import AbstractContextManager, aclosing, nullcontext
from math import inf
from typing import Any, Generic, Literal, Protocol, TypeVar

import msgspec

from fleetshare.kube.client import Client
from fleetshare.kube.decoding import decode
from fleetshare.kube.errors import ApiError, KubeError, NotFoundError, api_error
from fleetshare.kube.kinds import Json, Key, Kind, Meta, version_number
from fleetshare.kube.threads import in_turns

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.1, 3.0
_LINES_A_TURN = 100

log = logging.getLogger(__name__)


class HasMeta(Protocol):
    @property
    def metadata(self) -> Meta: ...


Wire = TypeVar("Wire", bound=HasMeta)
Record = TypeVar("Record")


class _Event(msgspec.Struct, Generic[Wire], gc=False):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: Wire


class OnlyMeta(msgspec.Struct, gc=False):
    metadata: Meta


class _Status(msgspec.Struct):
    code: int = 500
    message: str = ""
    reason: str = ""


class _Failure(msgspec.Struct):
    object: _Status


_BARE_OBJECTS, _BARE_EVENTS = msgspec.json.Decoder(OnlyMeta), msgspec.json.Decoder(_Event[OnlyMeta])
_FAILURES = msgspec.json.Decoder(_Failure)


class Whole:
    """As a `wire`: every field of an object, but for the record of who manages which."""

    def __init__(self, manifest: Json) -> None:
        meta = {
            name: value for name, value in manifest.get("metadata", {}).items() if name != "managedFields"
        }
        self.manifest, self.metadata = manifest | {"metadata": meta}, msgspec.convert(meta, Meta)


def _whole(_: type, manifest: Json) -> Whole:
    return Whole(manifest)


class Kept(MutableMapping[Key, Record]):
    """As an informer's `records`: those that its `on_change` stores, so that they need no second index."""

    def __init__(self, stored: Mapping[str, Mapping[str, Record]], is_own: Callable[[Record], bool]) -> None:
        """They are by namespace and name, and may have others among them."""
        self.stored, self._is_own = stored, is_own

    def get(self, key: Key, default: Any = None) -> Any:
        found = own.get(key[1]) if (own := self.stored.get(key[0])) else None
        return found if found is not None and self._is_own(found) else default

    def __getitem__(self, key: Key) -> Record:
        if not self._is_own(found := self.stored[key[0]][key[1]]):
            raise KeyError(key)
        return found

    def __setitem__(self, key: Key, record: Record) -> None:
        pass

    def __delitem__(self, key: Key) -> None:
        pass

    def __iter__(self) -> Iterator[Key]:
        for namespace, own in self.stored.items():
            yield from ((namespace, name) for name, each in own.items() if self._is_own(each))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Informer(Generic[Record]):
    """Decodes each object as `wire`, a struct of just the fields needed, and keeps what `shrink` makes of it.

    `on_change(key, old, new)` is called whenever a record comes, goes or differs from the last one; a
    record is None while there is no such object. A list is applied in one step once it is complete, so
    neither `records` nor a caller of `on_change` ever sees half of one. `list_selectors` narrow only the
    lists, so `shrink` has to do the same.
    """

    def __init__(
        self,
        client: Client,
        kind: Kind,
        wire: type[Wire],
        shrink: Callable[[Wire], Record | None],
        on_change: Callable[[Key, Record | None, Record | None], None],
        *,
        namespace: str = "",
        selectors: Mapping[str, str] | None = None,
        list_selectors: Mapping[str, str] | None = None,
    ) -> None:
        self.kind = kind
        self.records: MutableMapping[Key, Record] = {}
        self.synced = asyncio.Event()
        """Set once the first list is in."""
        self.watching = False
        """False while the cache may be falling behind."""
        self._resumed_at = -inf
        self.current_at = 0.0
        """When the API server last showed it to be current. A quiet watch does as it begins and ends."""
        self.fault: KubeError | None = None
        """What has gone wrong since then."""
        self.on_gap: Callable[[], None] = lambda: None
        """Called when a list or a watch cannot be begun, and after each list."""
        self.around_list: Callable[[float], AbstractContextManager[object]] = nullcontext
        """Entered to apply each list, with when the watch before it was last heard; at first 0."""
        self._heard_until = 0.0
        self._client, self._namespace, self._selectors = client, namespace, selectors or {}
        self._list_selectors = list_selectors or self._selectors
        self._wire: type[Any] = wire
        self._shrink: Callable[[Any], Record | None] = shrink
        self._on_change = on_change
        self._objects = msgspec.json.Decoder(wire, dec_hook=_whole)
        self._events: msgspec.json.Decoder[_Event[Any]] = msgspec.json.Decoder(
            _Event[wire],  # type: ignore[valid-type]
            dec_hook=_whole,
        )
        self.position = 0
        """The cache holds every change up to this `resourceVersion`."""
        self._version = ""
        self._ahead: dict[Key, int] = {}
        self._overwritten: dict[Key, Record | None] | None = None
        """While a list is under way: the records that `learn` has replaced."""

    async def run(self, *, optional: bool = False, excuse: type[KubeError] = NotFoundError) -> None:
        """Keep the cache current until cancelled, through any failure of the API server.

        An `optional` kind that is not served, or has another `excuse`, counts as synced, with no object.
        """
        delay, complaint = _FIRST_RETRY_SECONDS, ""
        loop = asyncio.get_running_loop()
        while True:
            started = loop.time()
            try:
                if not self._version:
                    await self.load()
                await self._watch()
                complaint = ""
                if loop.time() - started > _LAST_RETRY_SECONDS:
                    continue  # it ran its time
            except (KubeError, msgspec.DecodeError) as error:
                self.fault = error if isinstance(error, KubeError) else KubeError(str(error))
                if not self.watching:
                    self.on_gap()
                if optional and isinstance(error, excuse):
                    self.synced.set()
                if _needs_a_new_list(error):
                    self._version = ""
                if isinstance(error, ApiError) and error.status == 410:
                    log.debug("the watch expired; listing again", extra={"kind": self.kind.kind})
                elif complaint != (complaint := str(error)):
                    log.warning(
                        "cannot watch; will retry", extra={"kind": self.kind.kind, "error": complaint}
                    )
            finally:
                self.watching = False
            if loop.time() - started > _LAST_RETRY_SECONDS:
                delay = _FIRST_RETRY_SECONDS
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, _LAST_RETRY_SECONDS)

    def learn(self, manifest: Json) -> None:
        """Take in the answer to a read or write of our own, ahead of the watch."""
        item = msgspec.convert(manifest, self._wire, dec_hook=_whole)
        key, version = _key(item), version_number(item.metadata.resource_version)
        if self.synced.is_set() and version > max(self.position, self._ahead.get(key, 0)):
            self._ahead[key] = version
            if self._overwritten is not None:
                self._overwritten.setdefault(key, self.records.get(key))
            self.put(key, self._record(item))

    async def load(self) -> None:
        """List once. Unlike `run`, which goes on from here, this raises what goes wrong."""
        unlisted, changed = self._by_namespace(), dict[Key, Record | None]()
        overwritten = self._overwritten = dict[Key, Record | None]()
        try:
            async for page in self._client.pages(self.kind, self._namespace, self._list_selectors):
                version = page.metadata.resource_version
                async for raw in in_turns(page.items or ()):
                    key, record = self._decode(raw)
                    if (known := unlisted[key[0]].pop(key[1], None)) is not record and known != record:
                        changed[key] = record
        finally:
            self._overwritten = None
        listed = version_number(version)
        # What was learned after the list began stands, unless etcd has been restored from a backup.
        self._ahead = {key: at for key, at in self._ahead.items() if self.position <= listed < at}
        gone = dict.fromkeys((namespace, name) for namespace, own in unlisted.items() for name in own)
        with self.around_list(self._heard_until):
            for key, record in (overwritten | gone | changed).items():
                if key not in self._ahead:
                    self.put(key, record)
        self._version, self.position = version, listed
        self.on_gap()
        self._heard_until = time.time()
        self.current_at, self.fault = self._heard_until, None
        self.synced.set()

    def _by_namespace(self) -> defaultdict[str, dict[str, Record]]:
        """A copy."""
        found = defaultdict[str, dict[str, Record]](dict)
        if isinstance(self.records, Kept):
            found.update((namespace, dict(own)) for namespace, own in self.records.stored.items())
        else:
            for (namespace, name), record in self.records.items():
                found[namespace][name] = record
        return found

    def has_watched_for(self, seconds: float) -> bool:
        """Since its last fault. A watch that is resumed has yet to bring what was missed."""
        return self.watching and time.monotonic() >= self._resumed_at + seconds

    async def _watch(self) -> None:
        batches = self._client.watch(self.kind, self._namespace, self._selectors, self._version)
        async with aclosing(batches):
            async for lines in batches:
                self.watching = True
                self._resumed_at = time.monotonic() if self.fault else self._resumed_at
                for start in range(0, len(lines), _LINES_A_TURN):
                    if start:
                        await asyncio.sleep(0)
                    for line in lines[start : start + _LINES_A_TURN]:
                        self._handle(line)
                    self._heard_until = time.time()
                self.current_at, self.fault = time.time(), None
        self.current_at = time.time()

    def _handle(self, line: bytes) -> None:
        try:
            event = decode(self._events, line)
        except msgspec.ValidationError:
            event = decode(_BARE_EVENTS, line)
            if event.type in ("ADDED", "MODIFIED"):
                self._skip(_key(event.object), "its fields have unexpected types")
                event.type = "DELETED"
        if event.type == "ERROR":
            status = decode(_FAILURES, line).object
            raise api_error(status.code, status.message, status.reason)
        self._version = event.object.metadata.resource_version
        self.position = version_number(self._version)
        if event.type == "BOOKMARK":
            return
        key = _key(event.object)
        if self._ahead and key in self._ahead:
            if self.position < self._ahead[key]:
                return
            del self._ahead[key]
        self.put(key, None if event.type == "DELETED" else self._record(event.object))

    def _decode(self, raw: msgspec.Raw) -> tuple[Key, Record | None]:
        try:
            item = decode(self._objects, raw)
        except msgspec.ValidationError as error:
            key = _key(decode(_BARE_OBJECTS, raw))
            self._skip(key, str(error))
            return key, None
        return _key(item), self._record(item)

    def _record(self, item: HasMeta) -> Record | None:
        try:
            return self._shrink(item)
        except (ValueError, OverflowError) as error:
            self._skip(_key(item), str(error))
            return None

    def _skip(self, key: Key, why: str) -> None:
        log.error("ignoring an object", extra={"kind": self.kind.kind, "object": "/".join(key), "error": why})

    def put(self, key: Key, record: Record | None) -> None:
        old = self.records.get(key)
        if old is record or (old is not None and record is not None and old == record):
            return
        if record is None:
            del self.records[key]
        else:
            self.records[key] = record
        self._on_change(key, old, record)


def _key(item: HasMeta) -> Key:
    meta = item.metadata
    return sys.intern(meta.namespace), meta.name


def _needs_a_new_list(error: Exception) -> bool:
    if isinstance(error, ApiError):
        # After etcd is restored from a backup, our version is in the future.
        return error.status == 410 or isinstance(error, NotFoundError) or "Too large resource" in str(error)
    return isinstance(error, msgspec.DecodeError)
