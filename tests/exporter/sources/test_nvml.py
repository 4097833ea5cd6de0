"""NVML through the real binding, against the stand-in library."""

import ctypes
import time

import pytest
from pytest import approx

from greenflow_exporter.sources import nvml
from greenflow_exporter.sources.meter import Meter
from tests.support.books import assert_balanced
from tests.support.machine import write
from tests.support.nvml import DRIVER_NOT_LOADED, GPU_IS_LOST, MEMORY_UNKNOWN, NO_PERMISSION, NOT_SUPPORTED, Driver
from tests.support.servers import exporter, get

GB = 2**30


@pytest.fixture
def driver(tmp_path, monkeypatch):
    driver = Driver(tmp_path / "driver")
    monkeypatch.setenv("NVML_STANDIN", str(driver.folder))
    ctypes.CDLL(str(driver.library))  # once loaded, the binding finds it by its name
    return driver


def watch(machine):
    for pid in (11, 12, 13):
        machine.spawn(pid, f"/system.slice/job{pid}.service")
    return machine.watch([Meter("nvml", lambda: nvml.open_source(None), lambda: machine.now, 60)])


def joules(scrape):
    assert_balanced(scrape)
    return {int(s.labels["pid"]): s.value for s in scrape.series("process_energy_joules_total", component="gpu")}


def after_an_idle_second_at_50_watts(machine, driver):
    gpu = driver.add_gpu(millijoules=0)
    watch(machine)
    gpu.set(millijoules=50_000)
    assert machine.sample().sum("node_idle_energy_joules_total", component="gpu") == approx(50)
    return gpu


def test_active_power_goes_by_utilisation_and_idle_power_by_memory(machine, driver):
    gpu = after_an_idle_second_at_50_watts(machine, driver)
    gpu.hold({11: 1 * GB, 12: 1 * GB, 13: 3 * GB}, busy={11: 60, 12: 20})
    gpu.set(millijoules=50_000 + 130_000)
    scrape = machine.sample()
    assert joules(scrape) == approx({11: 60 + 10, 12: 20 + 10, 13: 30})
    assert scrape.sum("workload_device_share_ratio", workload="job13.service", device=gpu.uuid) == approx(0.6)
    assert scrape.series("device_info", device=gpu.uuid, split="utilization", idle_basis="measured")


def test_samples_are_used_once_and_junk_is_ignored(machine, driver):
    gpu = after_an_idle_second_at_50_watts(machine, driver)
    now = time.time_ns() // 1000
    gpu.hold({11: GB, 12: GB})
    samples = [(11, now + 1, 30), (11, now + 2, 30), (12, now + 2, 20), (12, now + 3, 4000), (0, now + 3, 50)]
    gpu.set(millijoules=180_000, utilization=50, samples="\n".join("%d %d %d" % sample for sample in samples))  # noqa: UP031
    assert joules(machine.sample()) == approx({11: 60 + 25, 12: 20 + 25})
    gpu.set(millijoules=250_000)  # NOT_FOUND now, which is no failure
    scrape = machine.sample()
    assert joules(scrape) == approx({11: 85 + 35, 12: 45 + 35})
    assert scrape.sum("source_up", source="nvml") == 1


def test_mps_clients_pay_and_not_their_server(machine, driver):
    gpu = after_an_idle_second_at_50_watts(machine, driver)
    gpu.hold({11: GB // 10}, busy={11: 95})
    gpu.set(millijoules=50_000 + 201_000, mps=f"12 {5 * GB}\n13 {15 * GB}")
    assert joules(machine.sample()) == approx({11: 1, 12: 50, 13: 150})


def test_the_counter_feeds_both_metrics(machine, driver):
    gpu = driver.add_gpu(millijoules=1_000_000, milliwatts=65_000)
    watch(machine)
    gpu.set(millijoules=1_200_000)
    scrape = machine.sample(5)
    assert scrape.sum("device_energy_joules_total", source="nvml") == approx(200)
    assert scrape.sum("device_power_watts", source="nvml") == approx(40)


def test_power_is_integrated_without_a_counter_but_not_across_a_stall(machine, driver):
    gpu = driver.add_gpu(milliwatts=100_000)
    watch(machine)
    gpu.set(milliwatts=200_000)
    assert machine.sample(2).sum("device_energy_joules_total", source="nvml") == approx(300)
    assert machine.sample(3600).sum("device_energy_joules_total", source="nvml") == approx(300)


def test_a_driver_reload_resets_the_counter_and_adds_nothing(machine, driver):
    gpu = after_an_idle_second_at_50_watts(machine, driver)
    gpu.set(millijoules=10)
    assert machine.sample().sum("device_energy_joules_total", source="nvml") == approx(50)


def test_mig_slices_share_the_card_once(machine, driver):
    gpu = after_an_idle_second_at_50_watts(machine, driver)
    for index, (pid, slices) in enumerate({11: 1, 12: 2, 13: 4}.items()):
        gpu.add_mig_instance(index, slices, {pid: MEMORY_UNKNOWN})
    gpu.set(millijoules=50_000 + 210_000)
    scrape = machine.sample()
    assert joules(scrape) == approx({11: 30, 12: 60, 13: 120})
    assert scrape.series("device_info", split="fraction")
    assert scrape.sum("workload_device_share_ratio", workload="job11.service", component="gpu") == approx(1 / 7)


@pytest.mark.parametrize("running", [f"5000 {GB}", NO_PERMISSION], ids=["not in procfs", "not listed"])
def test_a_holder_that_cannot_be_seen_is_unattributed(machine, driver, running):
    gpu = after_an_idle_second_at_50_watts(machine, driver)
    gpu.set(millijoules=250_000, running=running, utilization=90)
    scrape = machine.sample()
    assert joules(scrape) == {}
    assert scrape.sum("node_unattributed_energy_joules_total", component="gpu") == approx(200)
    assert "PID namespace" in machine.sampler.snapshot.problems[0]


def test_a_lost_gpu_costs_only_its_own_readings_and_returns(machine, driver, monkeypatch):
    monkeypatch.setattr(nvml, "REOPEN_SECONDS", 0)
    lost, well = driver.add_gpu(millijoules=0), driver.add_gpu(millijoules=0)
    watch(machine)

    def step(count, error):
        lost.set(millijoules=count * 100_000, error=error)
        well.set(millijoules=count * 100_000)
        scrape = machine.sample()
        assert scrape.sum("device_energy_joules_total", device=well.uuid) == approx(count * 100)
        power = [s.value for s in scrape.series("device_power_watts", device=lost.uuid)]
        return scrape.sum("device_energy_joules_total", device=lost.uuid), power, scrape.sum("source_up", source="nvml")

    assert step(1, "") == (100, [100], 1)
    assert step(2, GPU_IS_LOST) == (100, [], 0)
    assert step(3, "") == (100, [], 1)
    assert step(4, "") == (200, [100], 1)


def test_a_driver_that_is_not_loaded_yet_is_tried_again(machine, driver):
    write(driver.folder / "count", DRIVER_NOT_LOADED)
    assert [s.value for s in watch(machine).sample().series("source_up", source="nvml")] == [0]
    driver.add_gpu(milliwatts=80_000)
    machine.sample()
    assert machine.sample().sum("device_power_watts", source="nvml") == approx(80)


@pytest.mark.parametrize(("name", "peaks"), [("NVIDIA A10", [125e12]), ("NVIDIA A10G", []), ("NVIDIA L40", [])])
def test_peaks_match_whole_names(machine, driver, name, peaks):
    driver.add_gpu(name, milliwatts=80_000)
    scrape = watch(machine).sample()
    assert [s.value for s in scrape.series("device_peak_flops_per_second", component="gpu", precision="fp16")] == peaks


def test_the_installed_exporter_measures_a_gpu_without_powercap(machine, driver, tmp_path):
    working = driver.add_gpu(milliwatts=120_000)
    mute = driver.add_gpu(milliwatts=NOT_SUPPORTED, millijoules=NOT_SUPPORTED)
    working.hold({machine.spawn(11): GB}, busy={11: 90})
    env = machine.env | driver.env | {"CUDA_VISIBLE_DEVICES": "MIG-8c1f7a52-0000-0000-0000-000000000000"}
    with exporter(tmp_path, env=env) as running:
        scrape = running.until(lambda scrape: scrape.sum("process_power_watts", pid=11))
        page = get(f"http://{running.address}/")
    assert scrape.sum("device_power_watts", device=working.uuid, source="nvml") == approx(120)
    assert scrape.sum("device_power_watts", component="cpu", source="model") > 0
    assert not scrape.series("device_power_watts", device=mute.uuid)
    assert f'{mute.uuid}<td><span class="care">unmeasured' in page
    assert_balanced(scrape)
