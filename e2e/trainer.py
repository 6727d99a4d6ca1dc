"""Runs in a container. It counts steps, reports a notice, and saves only when it is told to stop."""

import itertools
import json
import signal
import sys
import threading
import time
from pathlib import Path

checkpoint, notice = Path("saved", f"{sys.argv[1]}.json"), Path("notice/evict-at")
stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stop.set())

first = json.loads(checkpoint.read_text())["step"] if checkpoint.exists() else 0
print(f"starting at {first}", flush=True)
seen = ""
for step in itertools.count(first + 1):
    if stop.is_set():
        checkpoint.with_suffix(".new").write_text(json.dumps({"step": step, "at": time.time()}))
        checkpoint.with_suffix(".new").replace(checkpoint)
        break  # and exit with 0, which must not count as done
    if seen != (seen := notice.read_text()):
        print(f"notice of {seen}", flush=True)
    time.sleep(0.1)
