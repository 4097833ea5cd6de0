import pytest
from pytest import approx

from tests.support.books import assert_balanced
from tests.support.hooks import post

POD = "/kubepods/pod11111111-2222-3333-4444-555555555555/" + "a" * 64


def listed(scrape):
    return {int(s.labels["pid"]) for s in scrape.series("process_cpu_seconds_total")}


def cpu_by(scrape, level, label=None):
    return {s.labels[label or level]: s.value for s in scrape.series(f"{level}_cpu_seconds_total")}


def test_a_process_is_listed_once_it_works_and_its_labels_freeze(machine):
    machine.spawn(11, comm=b"bash")
    assert listed(machine.watch().sample()) == set()
    machine.run(11, 0.5)
    machine.sample()
    machine.change(11, comm=b"python")
    machine.run(11, 0.25)
    [series] = machine.sample().series("process_cpu_seconds_total")
    assert series.labels == {
        "pid": "11",
        "start": "1700001000",
        "comm": "bash",
        "tenant": "user:ada",
        "workload": "other",
    }
    assert series.value == approx(0.75)


def test_the_ended_linger_five_minutes_and_tenants_35_days(machine):
    machine.spawn(11, "/system.slice/job.service")
    machine.watch().run(11, 0.5)
    post(machine, 11, 100, experiment="bert")
    machine.sample()
    machine.exit(11)
    machine.remove_cgroup("/system.slice/job.service")
    machine.sample()

    def levels(scrape):
        return [
            level for level in ("process", "workload", "experiment", "tenant") if scrape.series(f"{level}_flops_total")
        ]

    lingering = machine.sample(295)
    assert levels(lingering) == ["process", "workload", "experiment", "tenant"]
    gauges = ("process_power_watts", "process_flops_per_second", "workload_device_share_ratio")
    assert [s.value for name in gauges for s in lingering.series(name)] == [0, 0, 0]
    assert levels(machine.sample(10)) == levels(machine.sample(34 * 86400)) == ["tenant"]
    assert levels(machine.sample(2 * 86400)) == []


def test_the_cap_keeps_hooked_processes_and_then_the_largest(machine):
    for pid in range(11, 16):
        machine.spawn(pid)
    machine.watch(max_processes=3)
    for pid in range(11, 16):
        machine.run(pid, pid / 100)
    post(machine, 11, 5)
    assert listed(machine.sample()) == {11, 14, 15}
    machine.run(12, 0.9)
    scrape = machine.sample()
    assert listed(scrape) == {11, 12, 15}
    assert scrape.sum("process_cpu_seconds_total", pid=12) == approx(1.02)


def test_beyond_their_caps_owners_go_to_other_and_nothing_is_lost(machine):
    machine.watch(max_workloads=1, max_tenants=1, max_experiments=1)
    for pid, uid in ((11, 1000), (12, 1000), (13, 1001)):
        machine.run(machine.spawn(pid, f"/system.slice/job{pid}.service", uid), 0.5)
        post(machine, pid, 10, experiment=f"run{pid}")
        scrape = machine.sample()
    assert cpu_by(scrape, "tenant") == approx({"user:ada": 1.0, "_other": 0.5})
    for level, first in (("workload", "job11.service"), ("experiment", "run11")):
        rows = {
            (s.labels["tenant"], s.labels[level]): s.value
            for s in scrape.series(f"{level}_flops_total", op_class="matrix")
        }
        assert rows == {("user:ada", first): 10, ("user:ada", "_other"): 10, ("_other", "_other"): 10}
    assert_balanced(scrape)


def test_one_tenants_sweep_leaves_room_for_others_and_what_overflowed_stays_there(machine):
    machine.watch(max_experiments=8)
    for pid in range(10, 20):
        post(machine, machine.spawn(pid), 1, experiment=f"trial{pid}")
    machine.sample()
    for pid in range(10, 19):
        machine.exit(pid)
    post(machine, machine.spawn(30, uid=1001), 1, experiment="thesis")
    assert len(machine.sample().series("experiment_cpu_seconds_total", tenant="user:ada")) == 6 + 1
    machine.sample(400)
    assert set(cpu_by(machine.sample(), "experiment")) == {"thesis", "_other"}


def test_an_account_that_works_again_just_as_it_would_expire_does_not_fall(machine):
    machine.spawn(11)
    machine.watch(max_workloads=0)
    for seconds in (1, 301):
        machine.run(11, 0.5)
        scrape = machine.sample(seconds)
    assert cpu_by(scrape, "workload") == approx({"_other": 1.0})


def test_on_a_host_an_experiment_is_the_hooked_process_and_its_descendants(machine):
    shell, job = machine.spawn(10), machine.spawn(11, ppid=10)
    child, grandchild = machine.spawn(12, ppid=job), machine.spawn(13, ppid=12)
    post(machine.watch(), job, experiment="bert", links=1)
    for pid, seconds in {shell: 0.8, job: 0.4, child: 0.2, grandchild: 0.1}.items():
        machine.run(pid, seconds)
    assert cpu_by(machine.sample(), "experiment") == approx({"bert": 0.7})
    machine.exit(child)
    machine.change(grandchild, ppid=1)
    machine.run(grandchild, 0.05)
    assert cpu_by(machine.sample(), "experiment") == approx({"bert": 0.75})


@pytest.mark.parametrize(("names", "seconds"), [("aa", {"a": 1.75}), ("ab", {"a": 0.5, "b": 0.25})])
def test_a_pods_experiment_gets_the_whole_pod_unless_its_hooks_name_several(machine, names, seconds):
    machine.name_pod("trainer", "research", "a" * 64)
    pids = machine.spawn(11, POD), machine.spawn(12, POD)
    machine.watch().unseen(POD, 1.0)
    for pid, name, used in zip(pids, names, (0.5, 0.25), strict=True):
        post(machine, pid, experiment=name)
        machine.run(pid, used)
    assert cpu_by(machine.sample(), "experiment") == approx(seconds)


def test_an_experiment_that_returns_is_a_new_series(machine):
    machine.watch()
    since = []
    for _ in range(2):
        post(machine, machine.spawn(11), 100, experiment="bert")
        [series] = machine.sample().series("experiment_flops_total", op_class="matrix")
        since.append((int(series.labels["since"]), series.value))
        machine.exit(11)
        machine.sample()
        machine.sample(400)
    assert since == [(1_700_001_001, 100), (1_700_001_403, 100)]


def test_workers_are_the_distinct_ranks_connected(machine):
    machine.watch()
    for pid, rank in ((11, 0), (12, 1), (13, 1)):
        post(machine, machine.spawn(pid), experiment="bert", rank=rank, world_size=8, links=1)
    scrape = machine.sample()
    assert (scrape.sum("experiment_workers"), scrape.sum("experiment_workers_expected")) == (2, 8)
    assert scrape.series("process_info", pid=12, experiment="bert", rank=1)
    post(machine, 11, experiment="bert", rank=0, world_size=8, links=-1)
    assert machine.sample().sum("experiment_workers") == 1


def test_the_work_of_a_process_that_lived_between_two_samples_counts(machine):
    machine.watch()
    post(machine, machine.spawn(11, "/system.slice/quick.service"), 42, experiment="blink")
    machine.exit(11)
    scrape = machine.sample()
    assert [scrape.sum(f"{level}_flops_total") for level in ("process", "workload", "experiment", "tenant")] == [42] * 4
