"""Finds the processes that have a GPU open, without going through every process's files at every sample."""

import os
from dataclasses import dataclass

from greenflow_exporter.host.procfs import GONE, Procfs, cpu_clock

# A process is looked at again after this part of its age, and only if it has run since.
PAUSE_FRACTION = 0.25
MAX_PAUSE_SECONDS = 30.0


@dataclass(slots=True)
class _Seen:
    since: float
    due: float = float("-inf")
    cpu_seconds: float = -1.0
    descriptors: tuple[str, ...] = ()
    denied: bool = False


class DrmFiles:
    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._seen: dict[int, _Seen] = {}

    @property
    def blind(self) -> bool:
        """Whether some processes are closed to us, or hidden by `hidepid`."""
        return any(seen.denied for seen in self._seen.values()) or (self._procfs.is_ours and 1 not in self._seen)

    def find(self, now: float) -> list[tuple[int, str]]:
        """PIDs and fdinfo paths. Of those that share a file, the one with most CPU time is its likely user: first."""
        self._seen = {pid: self._seen.get(pid) or _Seen(now) for pid in self._procfs.pids()}
        for pid, seen in self._seen.items():
            if now >= seen.due:
                self._look(pid, seen, now)
        users = sorted((-seen.cpu_seconds, pid) for pid, seen in self._seen.items() if seen.descriptors)
        return [
            (pid, f"{self._procfs.path}/{pid}/fdinfo/{fd}") for _, pid in users for fd in self._seen[pid].descriptors
        ]

    def _look(self, pid: int, seen: _Seen, now: float) -> None:
        try:
            cpu_seconds = cpu_clock(pid) if self._procfs.is_ours else self._procfs.stat(pid).cpu_seconds
            if cpu_seconds == seen.cpu_seconds:
                return
            seen.cpu_seconds = cpu_seconds
            seen.due = now + min(MAX_PAUSE_SECONDS, (now - seen.since) * PAUSE_FRACTION)
            folder = f"{self._procfs.path}/{pid}/fd"
            seen.descriptors, seen.denied = tuple(fd for fd in os.listdir(folder) if _is_drm(f"{folder}/{fd}")), False
        except PermissionError:
            seen.descriptors, seen.denied = (), not self._is_exiting(pid)
        except GONE:
            seen.descriptors = ()

    def _is_exiting(self, pid: int) -> bool:
        """A zombie's files are closed to all but root, and it has none."""
        try:
            return self._procfs.stat(pid).exiting
        except PermissionError:
            return False
        except GONE:
            return True


def _is_drm(link: str) -> bool:
    try:
        return "/dev/dri/" in os.readlink(link)
    except FileNotFoundError:
        return False
