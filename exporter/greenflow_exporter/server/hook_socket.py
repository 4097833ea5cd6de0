"""Receives hooks' lines. Any local user may connect, so whoever passes a limit is dropped, and nobody else."""

import contextlib
import logging
import os
import resource
import selectors
import socket
import struct
import threading
import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace

from greenflow_exporter.accounting.values import OVERFLOW, Worker
from greenflow_exporter.host.cgroup_paths import place
from greenflow_exporter.host.procfs import GONE, Facts, Procfs
from greenflow_exporter.inbox import Inbox
from greenflow_exporter.server.messages import MAX_LINE_BYTES, parse

MAX_CONNECTIONS = 4096
MAX_CONNECTIONS_PER_WORKLOAD = 1024
SPARE_DESCRIPTORS = 256
LINES_PER_SECOND = 20
BURST_LINES = 1000  # more than the kernel queues for a hook while the exporter is stopped
MAX_EXPERIMENTS_PER_WORKLOAD = 64
EXPERIMENT_MEMORY_SECONDS = 300.0
FIRST_LINE_SECONDS = 10.0
MAX_CPU_SHARE = 0.25
ACCEPTS_PER_TURN = 64

log = logging.getLogger(__name__)


class _Offence(Exception):
    """The reason that a connection is dropped for, and what to tell the operator."""


@dataclass(eq=False, slots=True)
class _Connection:
    socket: socket.socket
    facts: Facts
    workload: Hashable
    heard_at: float
    lines_left: float = BURST_LINES
    unfinished: bytes = b""
    worker: Worker | None = None


class HookSocket:
    def __init__(self, listener: socket.socket, procfs: Procfs, inbox: Inbox) -> None:
        self._listener = listener
        self._procfs = procfs
        self._inbox = inbox
        self._max_connections = min(MAX_CONNECTIONS, _raise_descriptor_limit() - SPARE_DESCRIPTORS)
        self._max_per_workload = min(MAX_CONNECTIONS_PER_WORKLOAD, self._max_connections // 2)
        self._connections: set[_Connection] = set()
        self._per_workload: Counter[Hashable] = Counter()
        self._experiments: dict[Hashable, dict[str, float]] = {}  # by workload: each name, and when it was last used
        self._names_posted: Counter[Hashable] = Counter()  # by workload, of late; each takes room in the inbox
        self._tidied_at = time.monotonic()
        self._logged: set[str] = set()
        self._lock = threading.Lock()
        self._selector = selectors.DefaultSelector()
        listener.setblocking(False)
        self._selector.register(listener, selectors.EVENT_READ)
        threading.Thread(target=self._serve, name="hook-socket", daemon=True).start()

    def drain(self, seconds: float = 1.0) -> None:
        """Take in all that has been sent so far."""
        deadline = time.monotonic() + seconds
        while self._turn(0) and time.monotonic() < deadline:
            pass

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._listener.getsockname())

    def _serve(self) -> None:
        while True:
            began = time.thread_time()
            try:
                self._turn(FIRST_LINE_SECONDS)
            except Exception:
                log.exception("the hook socket failed to take a turn")
            # However hard clients push, they get only this much of a core. Their lines wait in the kernel.
            time.sleep((time.thread_time() - began) * (1 / MAX_CPU_SHARE - 1))

    def _turn(self, timeout: float) -> bool:
        ready = self._selector.select(timeout)
        with self._lock:
            now = time.monotonic()
            for key, _ in ready:
                if key.data is None:
                    self._accept(now)
                elif key.data in self._connections:
                    self._receive(key.data, now)
            if now - self._tidied_at >= FIRST_LINE_SECONDS / 2:
                self._tidy(now)
            self._inbox.connections = len(self._connections)
        return bool(ready)

    def _accept(self, now: float) -> None:
        for _ in range(ACCEPTS_PER_TURN):
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            client.setblocking(False)
            try:
                connection = self._admit(client, now)
            except _Offence as offence:
                if not _left_without_a_word(client):
                    self._count(offence, None)
                client.close()
                continue
            self._connections.add(connection)
            self._per_workload[connection.workload] += 1
            self._selector.register(client, selectors.EVENT_READ, connection)

    def _admit(self, client: socket.socket, now: float) -> _Connection:
        """The kernel says who it is. Its facts are read at once, because it may end before the next sample."""
        pid, _, _ = struct.unpack("iII", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if not pid or self._procfs.is_foreign:
            raise _Offence("unidentified", "it is in another PID namespace; run with hostPID, or --pid=host")
        try:
            facts = self._procfs.facts(pid)
        except GONE:
            facts = None
        if not facts or facts.stat.exiting:
            raise _Offence("unidentified", "it ended before it could be looked up")
        placement = place(facts.cgroups)
        workload = placement.billed, facts.uid if placement.kind == "host" else None
        if self._per_workload[workload] >= self._max_per_workload:
            raise _Offence("connections", f"its workload has {self._max_per_workload} connections")
        is_flooding = self._inbox.is_full and self._names_posted[workload] > MAX_EXPERIMENTS_PER_WORKLOAD
        if len(self._connections) >= self._max_connections or is_flooding:
            raise _Offence("connections", "the exporter has as many as it can take")
        return _Connection(client, facts, workload, now)

    def _receive(self, connection: _Connection, now: float) -> None:
        try:
            data = connection.socket.recv(MAX_LINE_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._close(connection)  # an unfinished line is discarded, and its hook sends that work again
            return
        *lines, connection.unfinished = (connection.unfinished + data).split(b"\n")
        try:
            for line in lines:
                self._take(connection, line, now)
            _check_length(connection.unfinished)
        except _Offence as offence:
            self._count(offence, connection)
            self._close(connection)

    def _take(self, connection: _Connection, line: bytes, now: float) -> None:
        earned = (now - connection.heard_at) * LINES_PER_SECOND
        connection.lines_left, connection.heard_at = min(BURST_LINES, connection.lines_left + earned) - 1, now
        if connection.lines_left < 0:
            raise _Offence("rate", f"it sends over {LINES_PER_SECOND} lines a second")
        _check_length(line)
        if not line.strip():
            return
        try:
            worker, usage = parse(line)
        except ValueError as error:
            raise _Offence("invalid", repr(str(error)[:200])) from None
        if worker.experiment and not self._may_name(connection.workload, worker.experiment, now):
            # It may be a sweep's innocent neighbour, so it loses the name and keeps its work.
            worker = replace(worker, experiment=OVERFLOW)
            if not connection.worker or connection.worker.experiment != OVERFLOW:
                self._count(_Offence("experiments", "its workload names too many, so it goes to _other"), connection)
        before, connection.worker = connection.worker, worker
        renamed = before is None or before.experiment != worker.experiment
        if before and renamed:
            self._inbox.post(connection.facts, before, links=-1)
        self._names_posted[connection.workload] += renamed
        self._inbox.post(connection.facts, worker, usage, links=int(renamed))

    def _may_name(self, workload: Hashable, experiment: str, now: float) -> bool:
        names = self._experiments.setdefault(workload, {})
        if experiment in names or len(names) < MAX_EXPERIMENTS_PER_WORKLOAD:
            names[experiment] = now
        return experiment in names

    def _tidy(self, now: float) -> None:
        self._tidied_at = now
        for connection in [each for each in self._connections if not each.worker]:
            if now - connection.heard_at > FIRST_LINE_SECONDS:
                self._count(_Offence("silent", f"it sent no line in {FIRST_LINE_SECONDS:g} s"), connection)
                self._close(connection)
        recent = (
            (workload, {name: at for name, at in names.items() if now - at < EXPERIMENT_MEMORY_SECONDS})
            for workload, names in self._experiments.items()
        )
        self._experiments = {workload: names for workload, names in recent if names}
        self._per_workload = +self._per_workload
        self._names_posted.clear()

    def _close(self, connection: _Connection) -> None:
        self._selector.unregister(connection.socket)
        connection.socket.close()
        self._connections.remove(connection)
        self._per_workload[connection.workload] -= 1
        if connection.worker:
            self._inbox.post(connection.facts, connection.worker, links=-1)

    def _count(self, offence: _Offence, connection: _Connection | None) -> None:
        reason, detail = offence.args
        self._inbox.count_drop(reason)
        if reason not in self._logged:
            self._logged.add(reason)
            who = f"the hook of PID {connection.facts.pid}" if connection else "a hook"
            log.warning(
                '%s passed a limit: %s. More are counted in hook_dropped_total{reason="%s"}', who, detail, reason
            )


def _left_without_a_word(client: socket.socket) -> bool:
    """As a forked child does that goes on to run another program."""
    try:
        return not client.recv(MAX_LINE_BYTES).strip() and not client.recv(1)
    except OSError:
        return False


def _check_length(line: bytes) -> None:
    if len(line) > MAX_LINE_BYTES:
        raise _Offence("line_length", f"it sent a line of over {MAX_LINE_BYTES} bytes")


def _raise_descriptor_limit() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, min(hard, MAX_CONNECTIONS + SPARE_DESCRIPTORS))
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted
