"""One line for each change, to trace a violation back by."""

import json

from chaos.observer.objects import dig
from chaos.observer.view import Change


def line(site: str, change: Change) -> str:
    meta, pod = change.manifest["metadata"], change.new
    words = [site, str(change.version), change.kind, f"{meta.get('namespace', '')}/{meta['name']}"]
    words += ["listed"] * change.is_listed + ["gone"] * change.is_gone
    words += ["suspended"] * bool(dig(change.manifest, "spec", "suspend"))
    if pod:
        words += [f"gpus={pod.gpus}", "claimed" * bool(pod.claimed), pod.user, pod.node, pod.disrupted_by]
        words += [
            flag for flag in ("gated", "unschedulable", "ready", "finished", "leaving") if getattr(pod, flag)
        ]
        words += [name for name in pod.annotations if name.startswith("fleetshare.dev/")]
    elif change.kind == "events":
        words.append(change.manifest["message"])
    elif change.kind.endswith(("allocators", "quotas", "reservations")):
        status = dict(change.manifest.get("status", {}))
        words += [each["reason"] for each in status.pop("conditions", ())]
        words += [json.dumps(each) for each in (dig(change.manifest, "spec"), status)]
    return " ".join(filter(None, words))
