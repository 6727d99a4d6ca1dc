"""Stands in front of a real API server, and plays more pods, Jobs, nodes and allocators than it could."""

import asyncio
import io
import itertools
import ssl
import time
import uuid
from contextlib import asynccontextmanager, suppress

import aiohttp
import msgspec
from aiohttp import web

from bench import samples
from fleetshare.cluster.config.fleet_allocators import KIND as ALLOCATOR
from fleetshare.kube.client import Page

# Of each tenant, but that the DaemonSet's are in kube-system: the owner's kind, its pods, and their stage.
WORKLOADS = (
    *[("Job", 4, "running")] * 2,
    ("Job", 3, "gated"),
    *(("ReplicaSet", pods, "running") for pods in (8, 4, 2)),
    ("StatefulSet", 2, "running"),
    ("DaemonSet", 3, "running"),
)
_EXPIRED = {
    "type": "ERROR",
    "object": {"metadata": {}, "code": 410, "reason": "Expired", "message": "too old"},
}


class Replayer:
    """There are as many nodes as tenants, and 30 pods for each. All GPUs are in use."""

    def __init__(self, tenants):
        self.versions, self.url = itertools.count(1), ""
        self.tenants = [f"team-{number}" for number in range(tenants)]
        self.watched, self.on_release, self.last_write = asyncio.Event(), {}, time.monotonic()
        """`watched` is set when a watch of pods opens. `on_release` has a future by the name of a pod."""
        self.pods, jobs, nodes = [], [], [self.fields(f"node-{number}", "") for number in range(tenants)]
        for number, tenant in enumerate(self.tenants):
            for index, (kind, count, stage) in enumerate(WORKLOADS):
                suffix = "-6d5f8c7b9d" * (kind == "ReplicaSet")
                owner = self.fields(f"work-{index}{suffix}", "kube-system" if kind == "DaemonSet" else tenant)
                if kind == "DaemonSet":
                    owner[b"uid"] = str(uuid.UUID(int=0)).encode()
                jobs += [owner] * (kind == "Job")
                for each in range(count):
                    node = nodes[(number + 7 * each + index) % tenants][b"name"]
                    self.pods.append(
                        (kind, stage, self.new_pod(owner, node, 256 * (1 + (number + index) % 16)))
                    )
        self.pods.sort(key=lambda each: (each[2][b"namespace"], each[2][b"name"]))
        self._lists = {
            "pods": [(samples.PODS[kind, stage], fields) for kind, stage, fields in self.pods],
            "jobs": [(samples.JOB, each) for each in jobs],
            "nodes": [(samples.NODE, each) for each in nodes],
        }
        self._allocators = {name: self._allocator(name) for name in self.tenants}
        self.streams = {name: asyncio.Queue(4) for name in (*self._lists, ALLOCATOR.plural)}

    def fields(self, name, namespace):
        version = next(self.versions)
        created = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 86400 + version // 30))
        texts = {b"name": name, b"namespace": namespace, b"uid": str(uuid.uuid4()), b"created": created}
        return {key: text.encode() for key, text in texts.items()} | {b"version": version}

    def new_pod(self, owner, node, memory):
        own = self.fields(f"{owner[b'name'].decode()}-{uuid.uuid4().hex[:10]}", owner[b"namespace"].decode())
        return own | {b"owner": owner[b"name"], b"owner_uid": owner[b"uid"], b"node": node, b"memory": memory}

    def another_like(self, pod):
        owner = {b"name": pod[b"owner"], b"uid": pod[b"owner_uid"], b"namespace": pod[b"namespace"]}
        return self.new_pod(owner, pod[b"node"], pod[b"memory"])

    async def send(self, events):
        """Each is a type of event, the owner's kind, a stage and a pod's fields."""
        lines = []
        for event, kind, stage, fields in events:
            fields[b"version"] = next(self.versions)
            lines.append(b'{"type":"%b","object":%b}\n' % (event, samples.PODS[kind, stage] % fields))
        await self.streams["pods"].put(b"".join(lines))

    async def end_watch(self, *, expired=False):
        """Return once pods are watched again. After an expiry they are listed first."""
        if expired:
            await self.streams["pods"].put(msgspec.json.encode(_EXPIRED) + b"\n")
        self.watched.clear()
        await self.streams["pods"].put(None)
        await self.watched.wait()

    async def reweigh(self, tenant, weight):
        found = self._allocators[tenant]
        found["spec"]["weight"] = weight
        found["metadata"]["generation"] += 1
        found["metadata"]["resourceVersion"] = str(next(self.versions))
        line = msgspec.json.encode({"type": "MODIFIED", "object": found}) + b"\n"
        await self.streams[ALLOCATOR.plural].put(line)

    def status(self, tenant):
        return self._allocators[tenant]["status"]

    def _allocator(self, namespace):
        meta = {"uid": str(uuid.uuid4()), "generation": 1, "creationTimestamp": samples.TIME}
        meta["resourceVersion"] = str(next(self.versions))
        status = {"queueStart": {"time": samples.TIME, "generation": 1}}
        return ALLOCATOR.new("a", namespace, meta, spec={"enforcement": "Queue"}, status=status)

    async def answer(self, request):
        """None for what the real API server is to answer."""
        parts = request.path.split("/")
        if request.method == "GET" and parts[-1] in self.streams:
            if "watch" in request.query:
                return await self._watch(request, parts[-1])
            start = int(request.query.get("continue", 0))
            return web.Response(body=self.page(parts[-1], start, start + int(request.query["limit"])))
        tenant = parts[parts.index("namespaces") + 1] if "namespaces" in parts[:-1] else ""
        if not tenant.startswith("team-"):
            return None
        if parts[-1] == "status":
            found, self.last_write = self._allocators[tenant], time.monotonic()
            _merge(found["status"], msgspec.json.decode(await request.read())["status"])
            found["metadata"]["resourceVersion"] = str(next(self.versions))
            return web.Response(body=msgspec.json.encode(found))
        if parts[-2] == "queuelistings" and request.method == "PATCH":
            found = msgspec.json.decode(await request.read())
            found["metadata"]["resourceVersion"] = str(next(self.versions))
            return web.Response(body=msgspec.json.encode(found))
        if released := self.on_release.pop(parts[-1], None):
            released.set_result(None)
        return web.Response(status=404 if request.method == "GET" else 200, body=b"{}")

    def page(self, name, start, end):
        if name == ALLOCATOR.plural:
            found = list(self._allocators.values())
            items = map(msgspec.json.encode, found[start:end])
        else:
            found = self._lists[name]
            items = (template % fields for template, fields in found[start:end])
        meta = {"resourceVersion": str(next(self.versions)), "continue": str(end) * (end < len(found))}
        return b'{"metadata":%b,"items":[%b]}' % (msgspec.json.encode(meta), b",".join(items))

    async def _watch(self, request, name):
        response = web.StreamResponse()
        await response.prepare(request)
        if name == "pods":
            self.watched.set()
        with suppress(TimeoutError):
            ends = asyncio.get_running_loop().time() + int(request.query["timeoutSeconds"])
            while True:
                async with asyncio.timeout_at(ends):
                    if (lines := await self.streams[name].get()) is None:
                        break
                await response.write(lines)
        return response


class Tape:
    """In place of a client: hands an informer a replayer's bytes, and times the reading of events."""

    def __init__(self, replayer):
        self._replayer, self.seconds = replayer, 0.0

    async def pages(self, kind, *_):
        start = "0"
        while start:
            page = msgspec.json.decode(
                self._replayer.page(kind.plural, int(start), int(start) + 500), type=Page
            )
            start = page.metadata.more
            yield page

    async def watch(self, kind, *_):
        self._replayer.watched.set()
        while (chunk := await self._replayer.streams[kind.plural].get()) is not None:
            began = time.perf_counter()
            yield io.BytesIO(chunk).readlines()
            self.seconds += time.perf_counter() - began


def _merge(found, patch):
    for name, value in patch.items():
        if value is None:
            found.pop(name, None)
        elif isinstance(value, dict):
            _merge(found.setdefault(name, {}), value)
        else:
            found[name] = value


@asynccontextmanager
async def before(plane, replayer):
    trust = ssl.create_default_context(cadata=plane.authority.certificate.decode())
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(plane.folder / "serving.crt", plane.folder / "serving.key")

    async def serve(request):
        if (answer := await replayer.answer(request)) is not None:
            return answer
        headers = {
            name: request.headers[name]
            for name in ("Authorization", "Content-Type")
            if name in request.headers
        }
        url, body = plane.server + request.path_qs, await request.read()
        async with session.request(
            request.method, url, data=body or None, headers=headers, ssl=trust
        ) as real:
            response = web.StreamResponse(status=real.status)
            with suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in real.content.iter_any():
                    await response.write(chunk)
            return response

    server = web.Server(serve, handler_cancellation=True, access_log=None)
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session:
        listener = await asyncio.get_running_loop().create_server(server, "127.0.0.1", 0, ssl=tls)
        replayer.url = f"https://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        try:
            yield replayer
        finally:
            listener.close()
            await server.shutdown(0.1)
