"""Fork `python -m fleetshare` from a server that has imported it, which spares each start a second of CPU.

A fork is a process of its own, with the caller's arguments, environment, folder and streams. The guides, the
demo and the upgrade still start the program from nothing, and so does a call with `may_fork=False`.
"""

import ctypes
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

PROGRAM = [sys.executable, "-m", "fleetshare"]
_PR_SET_PDEATHSIG = 1

_server = None


@contextmanager
def serving():
    global _server
    if sys.platform != "linux":
        yield
        return
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = sys.executable, "-P", __file__
        server = subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL, start_new_session=True)
    _server = ours, _read_at_start(os.environ)
    try:
        yield
    finally:
        _server = None
        ours.close()
        server.kill()
        server.wait()


def can_start(command, environment):
    return bool(_server) and list(command[:3]) == PROGRAM and _read_at_start(environment) == _server[1]


def _read_at_start(environment):
    return {k: v for k, v in environment.items() if k.startswith(("PYTHON", "LANG", "LC_", "SSL_"))}


class Fork:
    """As much of `subprocess.Popen` as the sandbox uses."""

    def __init__(self, command, environment, streams):
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._status = None
        request = json.dumps([list(map(str, command[3:])), dict(environment), str(Path.cwd())]).encode()
        with theirs:
            socket.send_fds(_server[0], [request], [theirs.fileno(), *(each.fileno() for each in streams)])
        self.pid = int(self._line.recv(16))

    def poll(self):
        with suppress(BlockingIOError):
            return self.wait(socket.MSG_DONTWAIT)

    def wait(self, flags=0):
        if self._status is None:
            self._status = int(self._line.recv(16, flags))
            self._line.close()
        return self._status

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(command, stdin, may_fork=True):
    """Like `subprocess.run`, with the output captured."""
    if not (may_fork and can_start(command, os.environ)):
        return subprocess.run(command, input=stdin, capture_output=True)
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        status = Fork(command, os.environ, (given, out, err)).wait()
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(command, status, out.read(), err.read())


def _import_all():
    package = importlib.import_module("fleetshare")
    for module in pkgutil.walk_packages(package.__path__, "fleetshare."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    assert threading.active_count() == 1


def _serve():
    """Return in each fork, with what it was asked for. Tell the caller its pid, and later its exit status."""
    requests, lines = socket.socket(fileno=os.dup(0)), {}
    ended, wake = socket.socketpair()
    wake.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno())
    while True:
        if ended in select.select([requests, ended], [], [])[0]:
            ended.recv(4096)
            while lines and (found := os.waitpid(-1, os.WNOHANG))[0]:
                with lines.pop(found[0]) as line, suppress(OSError):
                    line.send(b"%d" % os.waitstatus_to_exitcode(found[1]))
            continue
        request, files, *_ = socket.recv_fds(requests, 1 << 18, 4)
        if not request:
            os._exit(0)
        line = socket.socket(fileno=files.pop(0))
        if not (pid := os.fork()):
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for each in (requests, ended, wake, line, *lines.values()):
                each.close()
            return *json.loads(request), files
        lines[pid] = line
        with suppress(OSError):
            line.send(b"%d" % pid)
        for each in files:
            os.close(each)


def _become(arguments, environment, folder, streams):
    os.setsid()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for number, each in enumerate(streams):
        os.dup2(each, number)
        os.close(each)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    sys.argv[1:] = arguments
    runpy.run_module("fleetshare", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _import_all()
    gc.freeze()  # or each fork's first collection would copy every page
    _become(*_serve())
