"""The scheduling core: told of rules, nodes and pods as they change, it says what to admit and what to evict.

Outside the engine, import only `model`, `view` and `Scheduler`. To read it, start with `cycle`.

| File | Its job |
|---|---|
| `model`, `view`, `scheduler` | The values that go in and out; read-only queries; the calls that change it |
| `store`, `pods`, `timers` | Every total and index; a pod's record; what is due when |
| `nodes`, `queues`, `workloads` | The index of nodes; the tree of queues; a job's next request |
| `pending`, `turns`, `flavors` | Classes of requests and what wakes them; whose turn it is; GPU models |
| `limits`, `head_of_line` | Each limit as one check; when a tenant's later requests wait for its first |
| `joint` | What a group's tenants may have together of pods that are not preemptible |
| `shares`, `entitlement` | From demand to shares, and from shares to a request's tier and rank |
| `memory` | What past use does to weights, to a job larger than its share, and to a spent budget's demand |
| `users`, `lines` | What each user has, and their share; their requests, in front of the classes |
| `set_aside`, `among_users` | Gather room for the user whose turn it is; reclaim inside a tenant |
| `lineup`, `listing` | The order in which a tenant's jobs will start; its jobs as `queue` lists them |
| `transaction`, `placement`, `commit` | Try something out; choose nodes in that; make it so |
| `domains`, `topology`, `peers` | The tree of racks; which one a gang gets; rules about other pods |
| `steering`, `consolidation` | Have kube-scheduler follow our choice; move small pods to clear a node |
| `successors`, `guests` | Keep room for a pod that is yet to be created; lend reserved room |
| `backfill`, `idleness` | When time limits give a request room; take back idle GPUs |
| `advance`, `advance_plan` | Who is kept off a CapacityReservation's room; choose its nodes |
| `advance_use`, `advance_reclaim` | Which jobs it covers; make room for those |
| `notices`, `rate_limit` | Tell victims ahead; the cap on evictions |
| `reservations`, `recall` | Keep nodes for a request that must wait; take back a group's limit |
| `preemptor`, `preemption`, `victims` | When a request preempts; the search for victims; who may be one |
| `lifecycle`, `arrivals` | A pod's phases, and their time-outs; a real pod takes an expected one's place |
| `takeover` | Stand by, and then begin to decide |
| `waits`, `reasons` | All that is said to people: why a pod waits, and why it is evicted |
"""

from fleetshare.engine.scheduler.scheduler import Scheduler

__all__ = ["Scheduler"]
