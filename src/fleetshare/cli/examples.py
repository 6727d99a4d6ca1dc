"""The examples at the end of each command's `--help`."""

_EXAMPLES = {
    "": ("demo", "status", "explain pod/train-0 -n vision"),
    "status": ("status --watch", "status -n vision -o json"),
    "queue": ("queue -n vision", "queue -A --user alice@example.com --watch"),
    "bump": ("bump job/train -n vision", "bump job/train -n vision --undo"),
    "explain": (
        "explain tenant/vision",
        "explain pod/train-0 -n vision",
        "explain job/train -n vision -o json",
    ),
    "report": ("report --by tenant,user", "report --month 2026-11 -o focus > november.csv"),
    "plan": (
        "plan -f tenants/ -f nodes.yaml",
        "plan --live -f change.yaml",
        "plan --live --add-nodes gpu-1=4 --drain gpu-7",
    ),
    "simulate": (
        "simulate --trace jobs.csv -f tenants/ -f nodes.yaml --days 14",
        "simulate --trace jobs.csv -f cluster.yaml --checkpoint 30m --runs runs.csv --plot use.svg",
    ),
    "import": ("import kueue --live > fleetshare.yaml", "import kueue -f queues/ -f flavors.yaml"),
    "doctor": ("doctor", "doctor --context hub -o json"),
    "dashboard": ("dashboard", "dashboard -n vision --listen 127.0.0.1:9000"),
    "install": ("install --image registry.example.com/fleetshare:0.2.0", "install --hub --dry-run"),
    "uninstall": ("uninstall", "uninstall --hub --context hub"),
    "pause": ("pause --context production",),
    "resume": ("resume --context production",),
    "join": ("join c1 --label region=eu > c1.kubeconfig",),
    "controller": ("controller --webhook-url https://fleetshare.example.com:9443",),
    "agent": ("agent --hub-kubeconfig c1.kubeconfig --cluster-name c1",),
    "hub": ("hub --context hub --image registry.example.com/fleetshare:0.2.0",),
    "demo": ("demo --keep", "demo --fleet"),
    "completion": (
        "completion bash >> ~/.bashrc",
        "completion fish > ~/.config/fish/completions/fleetshare.fish",
    ),
}


def of(command: str) -> str:
    """The `\\b` keeps the lines from being joined."""
    return "\b\nExamples:\n" + "\n".join(f"  fleetshare {each}" for each in _EXAMPLES[command])
