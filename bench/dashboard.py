"""The dashboard with 1,000 tenants, 5,000 nodes and 20,000 waiting pods, while pods come and go."""

import asyncio
import itertools
import random
import statistics
import time
from collections import defaultdict
from datetime import UTC, datetime

import msgspec
import uvloop

from bench import replayer, samples
from bench.gauges import percentile
from bench.samples import GPU
from fleetshare.api.sharing import GROUP, POLICY
from fleetshare.cluster import LEASE_NAME, SYSTEM_NAMESPACE
from fleetshare.cluster.cache import custom
from fleetshare.cluster.ledger import parts, series
from fleetshare.cluster.ledger.parts import Part, What
from fleetshare.cluster.queueing import listings
from fleetshare.demo import rig
from fleetshare.engine.scheduler.model import Reason, Rules
from fleetshare.engine.scheduler.view import Listed
from fleetshare.install.manifests import ACCOUNT
from fleetshare.install.rights import CLUSTER_ROLE_BINDING
from fleetshare.kube.kinds import LEASE, NAMESPACE
from fleetshare.sandbox import control_plane, programs
from tests import browser

TENANTS, NODES, GROUPS, ROUNDS, DAY = 1000, 5000, 10, 10, 86400
WAITING, RUNNING, RUNNING_PODS = 20, 10, 4
"""Each tenant's one-pod jobs that wait, and its jobs that run. So all 40,000 GPUs are in use."""
ONE_POD = {"cpu": 4000, "memory": 32 * 2**30 * 1000, GPU: 1000}
WHY = Reason("NoRoom", "All 40000 GPUs are in use. It is at its share, 40 of 40 GPUs.")
VIEWS = "", "view=queue", "view=tenants", "view=nodes", "view=tenant&name=team-7"

# Each gives the milliseconds until the frame with its result has been painted.
PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
LOAD = f"""async () => {{
    const isWhole = () => document.querySelector("#history") ? "#history svg" : "main section";
    while (!document.querySelector(isWhole())) await new Promise(requestAnimationFrame);
    {PAINTED};
    return performance.now();
}}"""
ACT = f"""async ([text, sort]) => {{
    const began = performance.now(), box = document.getElementById("search");
    if (sort) document.querySelector(`[data-key="sort ${{sort}}"]`).click();
    else Object.assign(box, {{ value: text }}).dispatchEvent(new Event("input"));
    const answered = sort ? `th[aria-sort] [data-key="sort ${{sort}}"]` : `nav a[href$="q=${{text}}"]`;
    const isDone = (done) => () => document.querySelector(answered) && done();
    const changes = {{ subtree: true, childList: true, attributes: true }};
    await new Promise((done) => new MutationObserver(isDone(done)).observe(document.body, changes));
    {PAINTED};
    return performance.now() - began;
}}"""


class Replay(replayer.Replayer):
    """It plays the pods, Jobs and nodes. The real API server has the rest."""

    def __init__(self):
        super().__init__(0)
        nodes = [self.fields(f"node-{number}", "") for number in range(NODES)]
        racked = [samples.NODE.replace(b'zone":"a"', b'zone":"%d"' % rack) for rack in range(NODES // 16 + 1)]
        slots, self.jobs = (each[b"name"] for each in nodes for _ in range(8)), defaultdict(list)
        for tenant, number in itertools.product(range(TENANTS), range(RUNNING + WAITING)):
            owner = self.fields(f"train-{tenant}-{number}", f"team-{tenant}")
            self.jobs[tenant].append(owner)
            for _ in range(RUNNING_PODS if number < RUNNING else 1):
                stage, node = ("running", next(slots)) if number < RUNNING else ("gated", b"")
                self.pods.append(("Job", stage, self.new_pod(owner, node, 0)))
        self._lists = {
            "pods": [(samples.PODS[kind, stage], fields) for kind, stage, fields in self.pods],
            "jobs": [(samples.JOB, each) for own in self.jobs.values() for each in own],
            "nodes": [(racked[number // 16], each) for number, each in enumerate(nodes)],
        }
        self.streams = {name: asyncio.Queue() for name in self._lists}

    async def answer(self, request):
        return await super().answer(request) if request.path.split("/")[-1] in self.streams else None

    def listing(self, tenant):
        def listed(number, owner):
            name, runs = owner[b"name"].decode(), number < RUNNING
            pods, state = (RUNNING_PODS, "Running") if runs else (1, "Waiting")
            requests = {key: amount * pods for key, amount in ONE_POD.items()}
            since = time.time() - 60 * number
            return Listed(("Job", name), "", state, since, 0, False, pods, requests, not runs, WHY)

        rows = list(itertools.starmap(listed, enumerate(self.jobs[tenant])))
        spec = listings.written(rows, Rules(pool={GPU: NODES * 8000}))
        return listings.KIND.new(listings.NAME, f"team-{tenant}", spec=msgspec.to_builtins(spec))


def ledger(now, dice):
    for start in range(int(now // DAY - 30) * DAY, int(now), DAY):
        part, until = Part(parts.day_of(start), start, start), min(int(now), start + DAY)
        names = [f"team-{number}" for number in range(TENANTS)]
        used = {
            What(each, "", GPU, "", "", "USD"): [dice.randrange(40 * (until - start)), 0] for each in names
        }
        part = series.extended(part, until, used, [((each, GPU, ""), (40, 20)) for each in names])
        part.until, part.rows = until, [(what, *times) for what, times in used.items()]
        yield parts.manifest(part.name, SYSTEM_NAMESPACE, part, until)


async def furnish(plane, replay):
    """What a controller would write is written here, so that none competes with the browser."""
    api, slots = plane.admin, asyncio.Semaphore(16)
    await rig.install(plane)
    for name in ("kube-controller-manager", "kube-scheduler"):
        plane.processes[name].kill()
    held, waits = ({GPU: str(n), "cpu": str(4 * n), "memory": f"{32 * n}Gi"} for n in (40, WAITING))
    ready = {"type": "Ready", "status": "True", "reason": "InForce", "message": "", "observedGeneration": 1}
    status = {"share": held, "used": held, "assured": held, "waiting": waits}
    status["conditions"] = [ready | {"lastTransitionTime": samples.TIME}]

    async def add(kind, name, namespace, spec):
        await api.create(kind.new(name, namespace, spec=spec))
        await api.patch(kind, name, namespace, {"status": status}, "status")

    async def add_tenant(number):
        async with slots:
            await api.create(NAMESPACE.new(name := f"team-{number}"))
            await add(
                replayer.ALLOCATOR, "a", name, {"group": f"group-{number % GROUPS}", "enforcement": "Queue"}
            )
            await api.create(replay.listing(number))

    await asyncio.gather(
        api.create(custom.kind(POLICY).new("default", spec={"topology": ["topology.kubernetes.io/zone"]})),
        *(add(custom.kind(GROUP), f"group-{number}", "", {}) for number in range(GROUPS)),
        *map(add_tenant, range(TENANTS)),
        *map(api.create, ledger(time.time(), random.Random(0))),
    )


async def stir(api, replay):
    """Ten pods a second are replaced, and a tenant's queue is written each second."""
    running, dice = [pod for _, stage, pod in replay.pods if stage == "running"], random.Random(0)
    while True:
        for pod in dice.sample(running, 10):
            await replay.send([(b"DELETED", "Job", "finished", pod)])
            pod.update(replay.another_like(pod))
            await replay.send([(b"ADDED", "Job", "running", pod)])
        await api.apply(replay.listing(dice.randrange(TENANTS)))
        spec = {"holderIdentity": "none", "renewTime": f"{datetime.now(UTC):%FT%T.%fZ}"}
        await api.apply(LEASE.new(LEASE_NAME, SYSTEM_NAMESPACE, spec=spec))
        await asyncio.sleep(1)


async def measure():
    replay, taken = Replay(), defaultdict(list)
    async with control_plane.start(await programs.ensure(print)) as plane, replayer.before(plane, replay):
        await furnish(plane, replay)
        token = await plane.token(SYSTEM_NAMESPACE, "fleetshare")
        binding = {
            "apiGroup": "rbac.authorization.k8s.io",
            "kind": "ClusterRole",
            "name": "fleetshare-reader",
        }
        await plane.admin.create(CLUSTER_ROLE_BINDING.new("reader", roleRef=binding, subjects=[ACCOUNT]))
        stirring, began = asyncio.create_task(stir(plane.admin, replay)), time.perf_counter()
        kubeconfig = plane.write_kubeconfig("reader", {"token": token}, replay.url)
        async with browser.dashboard(kubeconfig) as url, browser.page_at(url) as page:
            await page.get_by_text("Live", exact=True).wait_for(timeout=120_000)
            await page.get_by_text(f"{TENANTS * WAITING:,} waiting jobs").wait_for()
            taken["From the command until all is read"].append(time.perf_counter() - began)
            for number, view in itertools.product(range(ROUNDS), VIEWS):
                await page.goto(f"{url}?{view}", wait_until="commit")
                taken["Loading a view"].append(await page.evaluate(LOAD) / 1000)
                await browser.photograph(page, f"large-{VIEWS.index(view)}")
                if sort := {"view=queue": ("name", "amount"), "view=tenants": ("name", "used")}.get(view):
                    taken["Sorting"].append(await page.evaluate(ACT, ["", sort[number % 2]]) / 1000)
                for end in range(1, 9):
                    taken["A key in the search"].append(
                        await page.evaluate(ACT, [f"train-{number}1"[:end], ""]) / 1000
                    )
        stirring.cancel()
    print(f"{'Seconds':<36} median    p95  worst")
    for name, seconds in taken.items():
        print(
            f"{name:<36} {statistics.median(seconds):6.3f} {percentile(seconds, 95):6.3f} {max(seconds):6.3f}"
        )


def main():
    if browser.CHROMIUM:
        uvloop.run(measure())
    else:
        print("There is no chromium, so the dashboard is left out.")
