import pytest
from pytest import approx

from tests.support import loads
from tests.support.books import assert_balanced
from tests.support.machine import Machine

PACKAGE = "intel-rapl:0"


def with_rapl(machine, **settings):
    machine.zone(PACKAGE, "package-0")
    return machine.watch(dram_watts_per_gb=0, **settings)


def test_processes_never_add_up_to_more_than_the_host(machine):
    pids = machine.spawn(11), machine.spawn(12)
    with_rapl(machine, cpu_idle_watts=0)
    for pid in pids:
        machine.run(pid, 0.6, node_seconds=0.5)
    machine.draw(PACKAGE, 100)
    scrape = machine.sample()
    assert [scrape.sum("process_energy_joules_total", pid=pid) for pid in pids] == approx([50, 50])
    assert_balanced(scrape)


@pytest.mark.parametrize("cpus", [4, 64])
def test_the_only_busy_process_gets_all_power_above_idle(tmp_path, cpus):
    machine = Machine(tmp_path, cpus=cpus)
    machine.spawn(11)
    with_rapl(machine, cpu_idle_watts=25).run(11, 1.0)
    machine.draw(PACKAGE, 65)
    assert machine.sample().sum("process_power_watts", pid=11) == approx(40)


@pytest.mark.parametrize(("busy_threads", "share"), [(1, 0.25), (4, 1.0), (8, 1.0)])
def test_with_smt_the_cpu_share_is_of_cores(tmp_path, busy_threads, share):
    machine = Machine(tmp_path, cpus=8, smt=2)
    machine.watch().run(machine.spawn(11), busy_threads)
    assert machine.sample().sum("workload_device_share_ratio") == approx(share)


def test_idle_power_never_exceeds_what_was_measured(machine):
    with_rapl(machine, cpu_idle_watts=90).draw(PACKAGE, 40)
    scrape = machine.sample()
    assert scrape.sum("device_idle_power_watts") == scrape.sum("node_idle_energy_joules_total") == approx(40)


def test_a_node_that_was_never_quiet_keeps_the_models_idle_power(machine):
    with_rapl(machine, cpu_tdp_watts=200)
    for load in (0.5, 0.7, 1.0):
        machine.busy(load * machine.cpus)
        machine.draw(PACKAGE, loads.watts(loads.BENT, load))
        assert machine.sample().sum("device_idle_power_watts") == approx(22)


def test_a_small_job_on_a_large_machine_does_not_become_idle_power(tmp_path):
    machine = Machine(tmp_path, cpus=100)
    machine.spawn(11)
    with_rapl(machine).draw(PACKAGE, 100)
    machine.sample()
    for _ in range(30):
        machine.run(11, 1.0)
        machine.draw(PACKAGE, 108)
        scrape = machine.sample()
    assert scrape.sum("process_power_watts", pid=11) == approx(8)


def test_several_busy_cores_of_a_wide_machine_are_not_nearly_idle(tmp_path):
    machine = with_rapl(Machine(tmp_path, cpus=224), cpu_tdp_watts=700)
    machine.busy(9)
    machine.draw(PACKAGE, 133)
    assert machine.sample().sum("device_idle_power_watts") == approx(77)


def test_on_a_linear_machine_a_jobs_energy_ignores_its_neighbours(tmp_path):
    truth = 0.8 * loads.PEAK_WATTS * loads.JOB_LOAD * loads.JOB_SECONDS
    cases = [(0, 1), (0.2, 1), (0.4, 1), (0, 2)]
    joules = [each for i, case in enumerate(cases) for each in loads.job_joules(tmp_path / str(i), loads.LINEAR, *case)]
    assert joules == approx([truth] * 5, rel=0.001)


def test_co2_is_energy_times_pue_times_intensity(machine):
    machine.spawn(11)
    with_rapl(machine, cpu_idle_watts=20, grid=360, pue=1.5).run(11, 2.0)
    machine.draw(PACKAGE, 240)
    scrape = machine.sample(2)
    assert scrape.sum("tenant_energy_joules_total") == approx(200)
    assert scrape.sum("tenant_co2_grams_total", tenant="user:ada") == approx(200 / 3.6e6 * 1.5 * 360)
    assert scrape.sum("process_co2_grams_per_second") == approx(100 / 3.6e6 * 1.5 * 360)
    assert scrape.sum("node_co2_grams_total") == approx(240 / 3.6e6 * 1.5 * 360)


@pytest.mark.parametrize("step", [-3600, 86400 * 60])
def test_a_stepped_wall_clock_changes_no_figure_and_no_label(machine, step):
    machine.spawn(11)
    with_rapl(machine, cpu_idle_watts=0)
    for machine_step in (0, step):
        machine.wall_offset += machine_step
        machine.run(11, 1.0)
        machine.draw(PACKAGE, 30)
        scrape = machine.sample()
    assert [s.value for s in scrape.series("process_energy_joules_total", component="cpu")] == approx([60])
    assert scrape.sum("process_power_watts") == approx(30)
    assert scrape.sum("tenant_energy_joules_total") == approx(60)
