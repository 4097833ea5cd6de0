"""What `greenflow run` adds to a command, and how near its figures are to the kernel's. Run by `make bench-run`."""

import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.local.jobs import PYTHON, STORM, call, measure, measured, saved, script, start
from tests.support.servers import GREENFLOW, running

REPEATS = 9
WATCHED_SECONDS = 62  # with one saving of the reports in it
REPORTS = [f"--report=cost.{suffix}" for suffix in ("json", "csv", "md", "html")]
DEFAULTS = dict.fromkeys(("GREENFLOW_DISABLED_SOURCES", "GREENFLOW_SYSFS", "GREENFLOW_CPU_WATTS_PER_THREAD"))


def cost(folder, *command):
    """Median wall and CPU seconds."""
    # An installed package has its bytecode, so a checkout must not be compiled again for each run.
    env = DEFAULTS | {"PYTHONDONTWRITEBYTECODE": None, "PYTHONPYCACHEPREFIX": folder / "bytecode"}
    runs = []
    for _ in range(REPEATS):
        began, cpu_before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        call(folder, *command, env=env, check=True)
        runs.append((time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before))
    return [statistics.median(column) for column in zip(*runs, strict=True)]


def added(folder):
    bare = cost(folder, PYTHON, "-c", "")
    for label, flags in (("no report", []), ("all four reports", REPORTS)):
        wall, cpu = (a - b for a, b in zip(cost(folder, GREENFLOW, "run", *flags, PYTHON, "-c", ""), bare, strict=True))
        yield f"added to a command, {label}: {wall:.2f} s of wall time, {cpu:.2f} s of CPU time", cpu < 0.5


def steady(folder):
    job = script(folder, "work(1); print(flush=True)\nwhile not os.path.exists('stop'): work(1); time.sleep(0.5)")
    with start(folder, GREENFLOW, "run", *REPORTS, PYTHON, job, env=DEFAULTS) as process:
        process.stdout.readline()
        time.sleep(2)
        clock = (~process.pid << 3) | 2
        before = time.clock_gettime(clock)
        time.sleep(WATCHED_SECONDS)
        share = (time.clock_gettime(clock) - before) / WATCHED_SECONDS
        megabytes = psutil.Process(process.pid).memory_info().rss / 2**20
        (folder / "stop").touch()
        process.communicate()
    yield (
        f"while it runs, among {len(psutil.pids())} processes: {share:.2%} of a core, {megabytes:.0f} MiB",
        share < 0.005,
    )


def accuracy(folder):
    truth = float(call(folder, *measured(PYTHON, script(folder, STORM))).stdout)
    error = saved(folder)["cpu_seconds"] / truth - 1
    yield f"fork storm: {error:+.2%} against the kernel's {truth:.2f} CPU seconds", abs(error) < 0.02
    joules = sum(measure(folder, "sleep", "5", env=DEFAULTS)["energy_joules"].values())
    yield f"sleep 5: {joules:.3f} J", joules < 0.5

    job = PYTHON, script(folder, "burn(2)")
    reports = [measure(folder, *job)]
    with running([PYTHON, "-c", "while True: pass"]):
        reports.append(measure(folder, *job))
    with start(folder, *measured(*job, report="twin.json")) as twin:
        reports.append(measure(folder, *job))
        twin.communicate()
    prices = [sum(report["energy_joules"].values()) / report["cpu_seconds"] for report in reports]
    spread = max(prices) / min(prices) - 1
    yield f"joules per CPU second alone, beside a busy loop and as two copies: {spread:.2%} apart", spread < 0.03


def main():
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for part in (added, steady, accuracy):
            for line, met in part(Path(folder)):
                print(line if met else f"{line}  MISSED", flush=True)
                missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
