"""Real cgroups below the test's own, removed afterwards."""

import contextlib
import os
from pathlib import Path

import pytest

from tests.support.servers import eventually


def own_folder():
    """This process's cgroup in a hierarchy that has CPU counters."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for _, controllers, path in reversed(lines):
        mounts = ("unified", "") if not controllers else ("cpuacct",) if "cpuacct" in controllers else ()
        for mount in mounts:
            folder = Path("/sys/fs/cgroup", mount, path.lstrip("/"))
            if os.access(folder / "cgroup.procs", os.W_OK) and os.access(folder, os.W_OK):
                return folder
    pytest.skip("this user cannot create cgroups; run as root, or under `systemd-run --user --scope`")


@contextlib.contextmanager
def scope(name):
    folder = own_folder() / f"greenflow-test-{os.getpid()}-{name}.scope"
    folder.mkdir()
    try:
        yield folder
    finally:
        eventually(lambda: folder.rmdir() or True)


def inside(folder, command):
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', folder, *command]
