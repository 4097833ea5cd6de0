"""Finds the workload in a process's /proc/PID/cgroup."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

_UID = r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32}"  # static pods have the second form
POD = re.compile(rf"[/-]pod({_UID})(?:\.slice(?::[^/]*)?)?(?=/|$)")
CONTAINER = re.compile(r"[/:-]([0-9a-f]{64})(?:\.scope)?(?=/|$)")
SLURM_JOB = re.compile(
    r"(?:/slurm(?:_[^/]+)?/uid_(\d{1,10})|[/_]slurmstepd\.scope)/(?:job_(\d{1,20})|(s[0-9A-Z]{13}))(?=/|$)"
)
SLURM_TASK = re.compile(r"/step_(?!extern)[^/]+/(?:user/)?task_\d")
UNIT = re.compile(r"/([^/]+\.(?:service|scope))(?=/|$)")
USER_SLICE = re.compile(r"/user-(\d{1,10})\.slice/")
DELEGATED = re.compile(r"/user@\d+\.service/")

UNIFIED, CPUACCT = "unified", "cpuacct"
NO_UNIT = "other"

Location = tuple[str, str]  # hierarchy and path


class Placement(NamedTuple):
    kind: str
    name: str  # a pod's UID, a job's id, a container's id or a unit's name
    billed: Location  # the cgroup that holds the whole workload
    containers: tuple[str, ...] = ()
    uid: int | None = None  # where the path names a user
    is_task: bool = False  # in a Slurm job, the user's program and not Slurm's own
    within: frozenset[Location] = frozenset()  # every cgroup whose CPU counter includes this process


def place(content: str, own_paths: dict[str, str] | None = None) -> Placement:
    """`own_paths` has, by hierarchy, the root of the cgroup namespace that the paths are relative to."""
    locations = sorted(_locations(content, own_paths or {}), key=_preference) or [(UNIFIED, "/")]
    within = frozenset(
        (hierarchy, ancestor)
        for hierarchy, path in locations
        if hierarchy in (UNIFIED, CPUACCT)
        for ancestor in _lineage(path)
    )
    return min(map(_place, locations), key=_vagueness)._replace(within=within)


def _locations(content: str, own_paths: dict[str, str]) -> Iterator[Location]:
    for line in content.split("\n"):
        fields = line.split(":", 2)  # paths may hold colons
        if len(fields) == 3 and fields[2].startswith("/"):
            controllers, path = fields[1], fields[2].removesuffix(" (deleted)")
            hierarchy = CPUACCT if CPUACCT in controllers.split(",") else controllers or UNIFIED
            yield hierarchy, posixpath.normpath(own_paths[hierarchy] + path) if hierarchy in own_paths else path


def _preference(location: Location) -> int:
    return {CPUACCT: 0, UNIFIED: 1, "name=systemd": 2}.get(location[0], 3)


def _vagueness(placement: Placement) -> tuple[int, bool, bool]:
    """On a hybrid host the hierarchies differ, and the one that says most wins; then the one with a counter."""
    rank = ("pod", "slurm", "container", "host").index(placement.kind) + (placement.name == NO_UNIT)
    hierarchy, path = placement.billed
    return rank, hierarchy not in (UNIFIED, CPUACCT), path == "/"


def _place(location: Location) -> Placement:
    hierarchy, path = location
    # Users make their own cgroups below their systemd instance, so no name there can claim a pod or a job.
    trusted = path[: delegated.start()] if (delegated := DELEGATED.search(path)) else path
    containers = list(CONTAINER.finditer(path))
    ids = tuple(match[1] for match in containers)
    if pods := list(POD.finditer(trusted)):
        return Placement("pod", pods[-1][1].replace("_", "-"), (hierarchy, path[: pods[-1].end()]), ids)
    if job := SLURM_JOB.search(trusted):
        uid, is_task = int(job[1]) if job[1] else None, bool(SLURM_TASK.search(path))
        return Placement("slurm", job[2] or job[3], (hierarchy, path[: job.end()]), ids, uid, is_task)
    if containers:
        return Placement("container", ids[-1], (hierarchy, path[: containers[-1].end()]), ids)
    uid = int(user[1]) if (user := USER_SLICE.search(path)) else None
    if units := list(UNIT.finditer(path)):
        return Placement("host", units[-1][1], (hierarchy, path[: units[-1].end()]), uid=uid)
    return Placement("host", NO_UNIT, location, uid=uid)


def _lineage(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield path
        path = path.rpartition("/")[0]
