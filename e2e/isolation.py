"""Keep a kubelet away from this machine.

A kubelet rewrites the kernel's settings and cgroups. Ours runs in new user, mount, PID and network
namespaces, with loopback alone, where those are read-only. When their first process ends, the kernel ends
all the others and drops their mounts.
"""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from e2e import Failure

ADDRESS = "192.0.2.1"
"""The node's, on loopback. A Service takes no endpoint in 127.0.0.0/8."""
LOGS = Path("/var/log")

_IDS = "0 0 65536"
_NAMESPACES = "mnt", "pid", "net"
_NS_GET_USERNS = 0xB701
_SETTINGS = "vm.overcommit_memory", "kernel.panic", "kernel.panic_on_oops"
_SCRATCH = "/run", "/var/lib"
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def kernel_settings() -> dict[str, str]:
    """Those that a kubelet writes."""
    return {name: Path("/proc/sys", *name.split(".")).read_text().strip() for name in _SETTINGS}


def check_host() -> None:
    if sys.platform != "linux" or os.geteuid() != 0:
        raise Failure("this needs Linux, and root to map the containers' users")
    needed = "unshare", "setpriv", "mount", "ip"
    if missing := [name for name in needed if not shutil.which(name, path=_PATH)]:
        raise Failure(f"cannot find {', '.join(missing)}; install util-linux, mount and iproute2")


def run(*command: str | Path) -> int:
    """Run it as the first process of new namespaces, which end with us. It inherits no credential."""
    environment = {"PATH": _PATH, "HOME": "/run", "TMPDIR": "/run", "PYTHONUNBUFFERED": "1"}
    environment |= {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}
    # Only a process outside can map many users, so the shell waits for us to.
    once_mapped = "sh", "-c", 'echo >&0 && read -r _ && exec "$@"', "sh"
    others = "--mount", "--pid", "--net", "--ipc", "--uts", "--mount-proc", "--kill-child"
    whole = "unshare", "--user", *once_mapped, "setpriv", "--pdeathsig=KILL", "unshare", *others, *command
    ours, theirs = socket.socketpair()
    with ours, subprocess.Popen(whole, stdin=theirs.fileno(), env=environment, process_group=0) as child:
        try:
            theirs.close()
            if not ours.recv(1):
                raise Failure("this machine does not let us make a user namespace")
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{child.pid}/{name}").write_text(_IDS)
            ours.sendall(b"\n")
            return child.wait()
        finally:
            child.kill()


def seal(logs: Path) -> None:
    """Inside: make this machine's root read-only, with scratch folders over what a node writes."""
    _require_namespaces()
    _mount("--bind", logs, LOGS)
    _mount("--bind", "/proc/sys", "/proc/sys")
    for folder in _protected():
        _mount("-o", "remount,bind,ro", folder)
    for folder in _SCRATCH:
        _mount("-t", "tmpfs", "-o", "mode=755", "scratch", folder)
    _mount("--make-rshared", "/")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", ADDRESS, "dev", "lo"], check=True)


def require() -> None:
    """Raise unless it is safe to start a kubelet or containerd here."""
    _require_namespaces()
    if writable := [each for each in _protected() if not os.statvfs(each).f_flag & os.ST_RDONLY]:
        raise _refusal(f"{', '.join(writable)} can be written")


def _require_namespaces() -> None:
    if Path("/proc/self/uid_map").read_text().split() != _IDS.split():
        raise _refusal("the user namespace is not our own")
    if shared := [name for name in _NAMESPACES if not _is_ours(name)]:
        raise _refusal(f"these namespaces are not our own: {', '.join(shared)}")
    if os.getpid() != 1:
        raise _refusal("its processes would outlive this one")
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        raise _refusal(f"the network has more than loopback: {', '.join(others)}")


def _is_ours(namespace: str) -> bool:
    """Whether it was made in our user namespace. The kernel won't name an owner outside that."""
    with Path("/proc/self/ns", namespace).open() as file:
        try:
            os.close(fcntl.ioctl(file, _NS_GET_USERNS))
        except PermissionError:
            return False
    return True


def _protected() -> list[str]:
    mounted = (line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines())
    return ["/", "/proc/sys", "/sys", *(each for each in mounted if each.startswith("/sys/fs/cgroup"))]


def _mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def _refusal(reason: str) -> Failure:
    return Failure(f"refusing to run a node here, since {reason}; use `make e2e`")
