"""The installed exporter, real hooks and a real Prometheus."""

import contextlib
import os
import subprocess
import sys
import time

from pytest import approx

from tests.support import hooks
from tests.support.programs import program
from tests.support.servers import eventually, exporter, free_port, prometheus, running, scrape_config

KERAS_JOB = """
import sys, greenflow_hook
greenflow_hook.start(experiment="digits")
import keras, numpy as np
from keras.layers import Conv2D, Dense, Flatten
model = keras.Sequential([keras.Input((12, 12, 3)), Conv2D(4, 3, activation="relu"), Flatten(), Dense(10)])
model.compile("sgd", "mse")
model.fit(np.ones((100, 12, 12, 3), "float32"), np.ones((100, 10), "float32"), batch_size=32, epochs=3, verbose=0)
print("trained", flush=True)
while True:
    pass
"""
# The convolution is first, so it needs no gradient for its input; the dense layer needs both of its own.
CONVOLUTION, DENSE = 2 * (10 * 10 * 4) * (3 * 3 * 3), 2 * 400 * 10
KERAS_FLOPS = 3 * 100 * (2 * CONVOLUTION + 3 * DENSE)


def test_a_keras_jobs_watts_joules_co2_and_flops_reach_promql(tmp_path):
    with contextlib.ExitStack() as stack:
        started = stack.enter_context(exporter(tmp_path, "--grid", "360", "--pue", "1.5", interval=1))
        server = stack.enter_context(prometheus(tmp_path / "prometheus", scrape_config([started.address])))
        env = os.environ | {"GREENFLOW_SOCKET": str(started.socket), "CUDA_VISIBLE_DEVICES": ""}
        job = stack.enter_context(running([sys.executable, "-c", KERAS_JOB], env=env, **hooks.talking()))
        assert job.stdout.readline() == "trained\n"

        def value(name, more="", **parameters):
            return server.value(f'sum(greenflow_process_{name}{{pid="{job.pid}",{more}}})', **parameters) or 0

        eventually(lambda: value("flops_total", 'op_class="matrix"') >= KERAS_FLOPS)
        at = {"time": time.time()}
        time.sleep(2)  # so that no scrape is still on its way for that moment
        assert value("flops_total", 'op_class="matrix",precision="fp32"') == KERAS_FLOPS
        assert value("power_watts", **at) > 0
        assert value("energy_joules_total", **at) > 0
        grams_per_joule = 1.5 * 360 / 3.6e6
        assert value("co2_grams_per_second", **at) == approx(value("power_watts", **at) * grams_per_joule)
        assert value("co2_grams_total", **at) == approx(value("energy_joules_total", **at) * grams_per_joule)
        assert server.value(f'max_over_time(greenflow_process_flops_per_second{{pid="{job.pid}"}}[5m])') > 0
        experiment = 'greenflow_experiment_flops_total{experiment="digits",op_class="matrix"}'
        assert server.value(f"sum(max_over_time({experiment}[1h]))") == KERAS_FLOPS
        text = started.scrape().text
    assert subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True).returncode == 0


BUSY_JOB = """
    import select
    greenflow_hook.start(experiment="steady")
    while not select.select([0], [], [], 0)[0]:
        sum(range(100_000)); work(1000)
    print(greenflow_hook.totals().matrix)
"""


def test_a_killed_exporter_invents_nothing_and_two_replicas_agree(tmp_path):
    port = free_port()
    config = scrape_config([f"127.0.0.1:{port}"])
    env = os.environ | {"GREENFLOW_SOCKET": str(tmp_path / "hook.sock")}
    flops = 'sum(max_over_time(greenflow_experiment_flops_total{op_class="matrix"}[1h]))'
    joules = "sum(max_over_time(greenflow_experiment_energy_joules_total[1h]))"
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(prometheus(tmp_path / name, config)) for name in "ab"]
        first = stack.enter_context(exporter(tmp_path, port=port))
        options = {"env": env, "stderr": subprocess.PIPE, **hooks.talking()}
        jobs = [stack.enter_context(running(hooks.program(BUSY_JOB), **options)) for _ in range(2)]
        eventually(lambda: all(replica.value(flops) for replica in replicas))
        time.sleep(4)
        first.process.kill()
        first.process.wait()
        killed_at = time.time()
        second = stack.enter_context(exporter(tmp_path, port=port))
        # A counter restored from before the kill would be taken for new energy.
        young = second.scrape()
        age = young.sum("last_sample_time_seconds") - young.sum("start_time_seconds")
        assert young.sum("tenant_cpu_seconds_total") <= age * os.cpu_count() + 0.1
        second.until(lambda scrape: scrape.sum("experiment_workers") == 2)
        time.sleep(4)
        outputs = [job.communicate("\n") for job in jobs]
        assert [(job.returncode, errors) for job, (_, errors) in zip(jobs, outputs, strict=True)] == [(0, "")] * 2
        done = sum(int(total) for total, _ in outputs)
        last = second.until(
            lambda scrape: not scrape.sum("hook_connections") and not scrape.sum("experiment_device_share_ratio")
        )
        for replica in replicas:
            eventually(
                lambda r=replica: (
                    (r.value("greenflow_last_sample_time_seconds") or 0) > last.sum("last_sample_time_seconds")
                )
            )
            flops_before, joules_before = (replica.value(query, time=killed_at) for query in (flops, joules))
            assert replica.value(flops) == flops_before + last.sum("experiment_flops_total") <= done
            assert replica.value(joules) == approx(joules_before + last.sum("experiment_energy_joules_total"))
        now = 'sum(greenflow_experiment_flops_total{op_class="matrix"})'
        assert replicas[0].value(now) == replicas[1].value(now) == last.sum("experiment_flops_total")
