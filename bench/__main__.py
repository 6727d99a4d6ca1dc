import importlib
import os
import platform
import sys

NAMES = (
    "engine",
    "reaction",
    "admission",
    "decisions",
    "cycles",
    "nodes",
    "queue",
    "jobs",
    "replay",
    "scale",
    "addon",
    "split",
    "fleet",
    "placement",
    "interface",
    "dashboard",
    "ledger",
    "traces",
    "backfill",
    "estimates",
    "devices",
    "demo",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"no benchmark named {', '.join(unknown)}; choose from {', '.join(NAMES)}")
print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
for name in sys.argv[1:] or NAMES:
    print()
    importlib.import_module(f"bench.{name}").main()
