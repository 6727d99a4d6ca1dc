"""Gather the tools, run `e2e.inside` in isolation, and check that this machine is as it was."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from e2e import Failure, isolation, tools
from fleetshare.sandbox.programs import SandboxError, ensure
from image import ARCHIVE


def main() -> None:
    isolation.check_host()
    if not ARCHIVE.exists():
        raise Failure(f"{ARCHIVE} is missing; run `make image`")
    programs = asyncio.run(ensure(print))
    if missing := [name for name in ("kubelet", "helm") if not (programs / name).exists()]:
        raise Failure(f"{programs} lacks {' and '.join(missing)}")
    runtime = tools.ensure()

    before = isolation.kernel_settings()
    logs = Path(tempfile.mkdtemp(prefix="fleetshare-e2e-"))
    try:
        status = isolation.run(sys.executable, "-m", "e2e.inside", programs, runtime, logs)
    except KeyboardInterrupt:
        raise Failure(f"the run was interrupted; its logs are in {logs}") from None
    finally:
        if (after := isolation.kernel_settings()) != before:
            raise Failure(f"this machine's settings changed from {before} to {after}")
    if status != 0:
        raise Failure(f"the run failed; its logs are in {logs}")
    shutil.rmtree(logs)
    print(f"Passed. Unchanged on this machine: {', '.join(after)}")


try:
    main()
except (Failure, SandboxError) as error:
    sys.exit(f"error: {error}")
except KeyboardInterrupt:
    sys.exit(130)
