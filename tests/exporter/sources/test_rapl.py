import os
import shutil
import time

import pytest
from pytest import approx

from tests.support.books import assert_balanced
from tests.support.machine import RAPL_RANGE_UJ, write
from tests.support.servers import GREENFLOW, exporter


def measured(scrape, name="device_power_watts", component="cpu"):
    return {s.labels["device"]: s.value for s in scrape.series(name, source="rapl", component=component)}


def test_a_wrap_is_energy_and_not_noise(machine):
    counter = machine.zone("intel-rapl:0", "package-0", RAPL_RANGE_UJ - 10_000_000)
    machine.watch()
    write(counter, 40_000_000)
    scrape = machine.sample()
    assert measured(scrape) == measured(scrape, "device_energy_joules_total") == {"package-0": approx(50)}
    write(counter, 70_000_000)
    assert measured(machine.sample()) == {"package-0": approx(30)}


def test_a_wrap_of_unknown_range_is_skipped_and_counted(machine):
    counter = machine.zone("intel-rapl:0", "package-0", 900_000_000, wrap=None)
    machine.watch()
    write(counter, 5_000_000)
    assert machine.sample().sum("source_skipped_intervals_total", source="rapl") == 1
    write(counter, 15_000_000)
    assert measured(machine.sample(), "device_energy_joules_total") == {"package-0": approx(10)}


def test_a_counter_reset_is_not_taken_for_a_wrap(machine):
    counter = machine.zone("intel-rapl:0", "package-0", 900_000_000)
    machine.watch()
    write(counter, 5_000_000)
    assert measured(machine.sample(), "device_energy_joules_total") == {}


def test_a_stall_longer_than_a_wrap_falls_back_to_the_model(machine):
    machine.zone("intel-rapl:0", "package-0", wrap=65_532_610_987)
    machine.watch(cpu_tdp_watts=400)
    machine.busy(600 * machine.cpus)
    machine.draw("intel-rapl:0", 400 * 600)  # three wraps and a bit
    scrape = machine.sample(600)
    assert measured(scrape, "device_energy_joules_total") == {}
    assert scrape.sum("device_energy_joules_total", component="cpu") == approx(400 * 600)
    machine.draw("intel-rapl:0", 80)
    assert measured(machine.sample()) == {"package-0": approx(80)}


def test_energy_from_a_suspend_is_not_billed_to_whoever_runs_next(machine, monkeypatch):
    machine.zone("intel-rapl:0", "package-0")
    machine.watch().draw("intel-rapl:0", 0.3 * 7200)
    clock = time.clock_gettime
    monkeypatch.setattr(time, "clock_gettime", lambda which: clock(which) + 7200 * (which == time.CLOCK_BOOTTIME))
    assert measured(machine.sample(5), "device_energy_joules_total") == {}
    machine.draw("intel-rapl:0", 10)
    assert measured(machine.sample(5)) == {"package-0": approx(2)}


def test_overlapping_zones_are_not_summed(machine):
    zones = {
        "intel-rapl:1": ("psys", 30),
        "intel-rapl:0": ("package-0", 20),
        "intel-rapl:0:0": ("core", 12),
        "intel-rapl:0:1": ("uncore", 2),
        "intel-rapl-mmio:0": ("package-0", 20),
    }
    write(machine.sys / "class/powercap/intel-rapl/enabled", 1)
    for folder, (name, _) in zones.items():
        machine.zone(folder, name)
    machine.watch()
    for folder, (_, watts) in zones.items():
        machine.draw(folder, watts)
    scrape = machine.sample()
    assert scrape.sum("device_power_watts", component="cpu") == approx(20)
    assert scrape.sum("platform_power_watts", source="psys") == approx(30)
    assert not scrape.series("device_energy_joules_total", component="platform")


def test_dram_is_a_child_zone_but_further_energy(machine):
    for folder, name in (("intel-rapl:0", "package-0"), ("intel-rapl:a", "package-1")):
        machine.zone(folder, name)
        machine.zone(f"{folder}:0", "dram")
    machine.watch()
    for folder in machine.zones:
        machine.draw(folder, 10 if folder.count(":") == 2 else 100)
    scrape = machine.sample()
    assert measured(scrape) == approx({"package-0": 100, "package-1": 100})
    assert measured(scrape, component="dram") == approx({"package-0": 10, "package-1": 10})
    assert not scrape.series("device_power_watts", source="model")


@pytest.mark.parametrize(("second_start", "watts"), [(5_000_000, 100), (777_000_000, 200)], ids=["mirror", "own"])
def test_dies_count_once_where_they_mirror_one_counter(machine, second_start, watts):
    machine.zone("intel-rapl:0", "package-0-die-0", 5_000_000)
    machine.zone("intel-rapl:1", "package-0-die-1", second_start)
    machine.watch()
    for folder in machine.zones:
        machine.draw(folder, 100)
    assert machine.sample().sum("device_power_watts", component="cpu") == approx(watts)


def test_energy_is_the_counters_difference_and_not_a_probe(machine):
    machine.zone("intel-rapl:0", "package-0")
    machine.watch()
    machine.draw("intel-rapl:0", 10 * 1 + 100 * 9)
    assert measured(machine.sample(10), "device_energy_joules_total") == {"package-0": approx(910)}


def test_a_failed_socket_alone_falls_back_and_returns_with_a_new_baseline(machine):
    machine.zone("intel-rapl:0", "package-0")
    counter = machine.zone("intel-rapl:1", "package-1")
    machine.watch(cpu_watts_per_thread=50)

    def step(second_socket):
        machine.draw("intel-rapl:0", 70)
        second_socket()
        scrape = machine.sample()
        assert_balanced(scrape)
        return scrape

    step(lambda: machine.draw("intel-rapl:1", 60))
    failed = step(lambda: write(counter, "garbage"))
    assert measured(failed) == {"package-0": approx(70)}
    assert failed.sum("device_power_watts", component="cpu", source="model") == approx(0.11 * 200 / 2)
    assert failed.sum("source_up", source="rapl") == 0
    returned = step(lambda: machine.draw("intel-rapl:1", 500))
    assert measured(returned, "device_energy_joules_total")["package-1"] == approx(60)
    well = step(lambda: machine.draw("intel-rapl:1", 65))
    assert measured(well, "device_energy_joules_total")["package-1"] == approx(125)
    assert well.sum("source_up", source="rapl") == 1
    assert not well.series("device_power_watts", component="cpu", source="model")


def test_a_counter_that_stands_still_is_not_zero_watts(machine):
    machine.zone("intel-rapl:0", "package-0")
    scrape = machine.watch().sample()
    assert measured(scrape) == {}
    assert scrape.sum("device_power_watts", component="cpu", source="model") > 0


def test_dangling_links_give_a_mount_hint(machine):
    (machine.sys / "class/powercap").mkdir(parents=True)
    (machine.sys / "class/powercap/intel-rapl:0").symlink_to("../../devices/virtual/powercap/intel-rapl/intel-rapl:0")
    scrape = machine.watch().sample()
    assert [s.value for s in scrape.series("source_up", source="rapl")] == [0]
    assert measured(scrape) == {}
    assert "mount the host's whole /sys" in machine.sampler.snapshot.problems[0]


def test_unreadable_counters_give_one_warning_and_the_model(machine, tmp_path):
    for index in range(2):
        machine.zone(f"intel-rapl:{index}", f"package-{index}").chmod(0)
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root reads any file, and setpriv is not here to take that away")
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    with exporter(tmp_path, env=machine.env, command=[*powerless, GREENFLOW]) as running:
        scrape = running.until(lambda scrape: scrape.sum("samples_total") > 3)
    assert {s.labels["source"] for s in scrape.series("device_power_watts", component="cpu")} == {"model"}
    assert [s.value for s in scrape.series("source_up", source="rapl")] == [0]
    assert running.log.read_text().count("chmod a+r") == 1
