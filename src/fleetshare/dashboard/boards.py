"""The board of the cluster that was named; and on a hub, of each member that has a kubeconfig context."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fleetshare.dashboard.board import Board
from fleetshare.dashboard.freshness import WATCH_SECONDS
from fleetshare.kube import kubeconfig
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ConfigError
from fleetshare.kube.kubeconfig import Target
from fleetshare.report.status import Statuses


class Boards:
    def __init__(self, target: Target, namespace: str, group: asyncio.TaskGroup) -> None:
        self._target, self._namespace, self._group = target, namespace, group
        self._boards: dict[str, Board] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._has_context: dict[str, bool] = {}
        self.first = self._start(target)

    def of(self, context: str) -> Board:
        """A member is not contacted until someone opens it."""
        if context and context not in self._boards:
            self._boards[context] = self._start(self._target_of(context))
        return self._boards[context] if context else self.first

    def has_context(self, cluster: str) -> bool:
        if cluster not in self._has_context and cluster in self._members():
            try:
                self._has_context[cluster] = bool(self._target_of(cluster))
            except ConfigError:
                self._has_context[cluster] = False
        return self._has_context.get(cluster, False)

    def stop(self) -> None:
        for each in self._tasks:
            each.cancel()

    def _members(self) -> set[str]:
        return {each.name for each in fleet.clusters} if (fleet := self.first.figures.report.fleet) else set()

    def _target_of(self, cluster: str) -> Target:
        if cluster not in self._members():
            raise ConfigError(f"the fleet has no cluster {cluster[:100]}")
        return kubeconfig.load(self._target.sources, cluster)

    def _start(self, target: Target) -> Board:
        board = Board(Client(target, watch_seconds=WATCH_SECONDS), self._namespace)

        async def run() -> None:
            async with board.client:
                await board.run()

        self._tasks.append(self._group.create_task(run()))
        return board


@asynccontextmanager
async def running(target: Target, namespace: str) -> AsyncIterator[Boards]:
    """Raise if not even the allocators can be read."""
    async with Client(target) as client:
        await Statuses(client, namespace).check()
    try:
        async with asyncio.TaskGroup() as group:
            found = Boards(target, namespace, group)
            try:
                yield found
            finally:
                found.stop()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
