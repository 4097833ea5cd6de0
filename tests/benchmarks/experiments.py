"""The method's experiments: the same training alone, beside 20% and 40% background load, and as two copies."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from tests.hook.tensorflow import networks
from tests.support.hooks import talking
from tests.support.servers import exporter, running

NETWORKS = {"LeNet-5": ("lenet5", networks.LENET5, 128, 300), "AlexNet": ("alexnet", networks.ALEXNET, 8, 8)}
CASES = {"alone": (0, 1), "20% background": (0.2, 1), "40% background": (0.4, 1), "two copies": (0, 2)}
ONE_THREAD = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
# Uses the given part of one CPU, in slices of 50 ms.
BACKGROUND = """
import sys, time
began = time.monotonic()
while True:
    while time.process_time() < float(sys.argv[1]) * (time.monotonic() - began + 0.05):
        pass
    time.sleep(0.05)
"""


def train(started, arguments, load, copies):
    """The copies' PIDs, and a scrape that has all their work."""
    env = os.environ | ONE_THREAD | {"GREENFLOW_SOCKET": str(started.socket)}
    command = [sys.executable, "-m", "greenflow_hook", "-m", "tests.benchmarks.experiment_job", *arguments]
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() if load else 0):
            stack.enter_context(running([sys.executable, "-c", BACKGROUND, load]))
        jobs = [stack.enter_context(running(command, env=env, **talking())) for _ in range(copies)]
        assert all(job.stdout.readline() == "trained\n" for job in jobs)
        return [job.pid for job in jobs], after_samples(started, 4)


def after_samples(started, count):
    target = started.scrape().sum("samples_total") + count
    return started.until(lambda scrape: scrape.sum("samples_total") >= target)


def main():
    with tempfile.TemporaryDirectory() as folder, exporter(Path(folder), "--grid", "world", interval=1) as started:
        idle = after_samples(started, 10)  # with RAPL, this is when it learns the idle power
        sources = {sample.labels["source"] for sample in idle.series("device_power_watts", component="cpu")}
        print(f"CPU energy from: {', '.join(sources)}")
        for title, (name, flops, batch, steps) in NETWORKS.items():
            print(f"\n{title}, {steps} steps of {batch}; closed form: {flops.training * batch * steps:,} FLOPs\n")
            print("| Case | CPU seconds | Energy, J | J per CPU second | CO2, mg | Matrix FLOPs |\n|---|" + "--:|" * 5)
            for case, (load, copies) in CASES.items():
                pids, scrape = train(started, (name, batch, steps), load, copies)
                for pid in pids:
                    totals = ("cpu_seconds", "energy_joules", "co2_grams")
                    seconds, joules, grams = (scrape.sum(f"process_{total}_total", pid=pid) for total in totals)
                    matrix = scrape.sum("process_flops_total", pid=pid, op_class="matrix")
                    figures = (
                        f"{seconds:.1f} | {joules:.0f} | {joules / seconds:.2f} | {grams * 1000:.1f} | {matrix:,.0f}"
                    )
                    print(f"| {case} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
