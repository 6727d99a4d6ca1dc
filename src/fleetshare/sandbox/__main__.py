"""Install the control plane's programs if need be, and print their folder."""

import asyncio
import sys

from fleetshare.sandbox.programs import SandboxError, ensure

try:
    print(asyncio.run(ensure(lambda text: print(text, file=sys.stderr))))
except SandboxError as error:
    sys.exit(f"error: {error}")
