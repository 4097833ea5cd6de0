import pytest
from pytest import approx

from tests.support.machine import Machine


def watts_at(machine, load, component="cpu", **settings):
    machine.watch(**settings).busy(load * machine.cpus)
    return machine.sample().sum("device_power_watts", component=component, source="model")


@pytest.mark.parametrize(
    ("name", "tdp"),
    [
        ("Intel(R) Xeon(R) Gold 6330N CPU @ 2.20GHz", 165),
        ("Intel(R) Xeon(R) Gold 6330 CPU @ 2.00GHz", 205),
        ("Intel(R) Xeon(R) CPU E5-2680 v4 @ 2.40GHz", 120),
        ("Intel(R) Xeon(R) CPU E5-2680 0 @ 2.70GHz", 130),
        ("Intel(R) Xeon(R) Platinum 8480+", 350),
        ("11th Gen Intel(R) Core(TM) i7-1165G7 @ 2.80GHz", 28),
        ("Intel(R) Core(TM) Ultra 7 155H", 28),
        ("AMD EPYC 7513 32-Core Processor", 200),
        ("AMD Ryzen 7 5800H with Radeon Graphics", 45),
        ("AMD Ryzen 9 7950X3D 16-Core Processor", 120),
    ],
)
def test_bare_metal_peaks_at_each_sockets_tdp(tmp_path, name, tdp):
    assert watts_at(Machine(tmp_path, sockets=2, cpu=name), 1.0) == approx(2 * tdp)


def test_a_guest_is_priced_by_its_threads_and_not_its_hosts_socket(tmp_path):
    assert watts_at(Machine(tmp_path, cpus=2, flags="hypervisor"), 1.0) == approx(2 * 300 / 64)


@pytest.mark.parametrize(
    ("settings", "watts"),
    [
        ({"cpu_tdp_watts": 100}, 11 + 89 / 2),
        ({"cpu_watts_per_thread": 10}, 4.4 + 35.6 / 2),
        ({"cpu_tdp_watts": 100, "cpu_idle_watts": 30}, 65),
    ],
)
def test_overrides(machine, settings, watts):
    assert watts_at(machine, 0.5, **settings) == approx(watts)


@pytest.mark.parametrize(("load", "watts_per_gb"), [(0, 0.19), (1, 0.85)])
def test_dram_follows_its_size(machine, load, watts_per_gb):
    assert watts_at(machine, load, "dram") == approx(16 * watts_per_gb)


@pytest.mark.parametrize(("settings", "watts"), [({}, 165 / 2), ({"dram_watts_per_gb": 0.25}, 512)])
def test_much_memory_draws_at_most_half_of_the_cpus_peak_unless_configured(tmp_path, settings, watts):
    assert watts_at(Machine(tmp_path, memory_gb=2048), 1.0, "dram", **settings) == approx(watts)
