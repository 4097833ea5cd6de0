import pytest
from pytest import approx

from tests.fleet.looks import by_label, later, process_watts, settles
from tests.support import sensors
from tests.support.machine import Machine, write

# Ten joules for each CPU second, whatever else runs.
PRICE = {"cpu_watts_per_thread": 10, "cpu_idle_watts": 0, "dram_watts_per_gb": 0}
SCOPE = "/system.slice/slurmstepd.scope"
ADA, LIN = 1000, 1001


def jobs(scrape, name="workload_cpu_seconds_total", **labels):
    samples = scrape.series(name, kind="slurm", **labels)
    return {(sample.labels["tenant"], sample.labels["workload"]): sample.value for sample in samples}


@pytest.mark.parametrize(
    ("cgroups", "path", "task", "ids"),
    [
        ("v1", "/slurm/uid_{uid}/job_{id}", "task_0", ("211", "212")),
        ("v1", "/slurm_node1/uid_{uid}/job_{id}", "task_0", ("211", "212")),
        ("v2", SCOPE + "/job_{id}", "user/task_0", ("211", "212")),
        ("v2", "/system.slice/node1_slurmstepd.scope/{id}", "user/task_0", ("s8FJ2W0QZ1AB00", "sEQ7M3TT9XC500")),
    ],
)
def test_a_job_is_a_workload_and_an_experiment_of_its_user(serve, tmp_path, cgroups, path, task, ids):
    host = Machine(tmp_path / "node", cgroups=cgroups)
    adas, lins = path.format(uid=ADA, id=ids[0]), path.format(uid=LIN, id=ids[1])
    host.spawn(5, "/system.slice/slurmd.service", uid=0, comm=b"slurmd")
    host.spawn(10, f"{adas}/step_batch/slurm", uid=0, comm=b"slurmstepd")
    host.spawn(11, f"{adas}/step_extern/{task}", uid=0, comm=b"sleep")
    host.spawn(12, f"{adas}/step_batch/{task}", uid=ADA)
    host.spawn(13, f"{adas}/step_0/{task}", uid=ADA)
    node = serve(host=host, **PRICE)

    # A job starts as Slurm's own processes, which are root's.
    host.spawn(20, f"{lins}/step_batch/slurm", uid=0, comm=b"slurmstepd")
    host.spawn(21, f"{lins}/step_batch/{task}", uid=0, comm=b"slurmstepd")
    later(node)
    host.change(21, uid=LIN, comm=b"python")
    host.run(21, 0.01)
    later(node)
    for pid, seconds in ((5, 0.05), (10, 0.1), (12, 0.2), (13, 0.4), (21, 0.49)):
        host.run(pid, seconds)
    host.unseen(f"{adas}/step_1/{task}", 0.3)
    seconds = {("user:ada", ids[0]): 1.0, ("user:lin", ids[1]): 0.5}
    scrape = settles(node, jobs, seconds)
    assert jobs(scrape, "workload_energy_joules_total", component="cpu") == approx(
        {k: 10 * v for k, v in seconds.items()}
    )
    experiments = by_label(scrape, "experiment_energy_joules_total", "experiment", component="cpu")
    assert experiments == approx({ids[0]: 10, ids[1]: 5})
    assert scrape.sum("tenant_cpu_seconds_total", tenant="user:root") == approx(0.05)

    for pid in (20, 21):
        host.exit(pid)
    host.remove_cgroup(lins)
    assert jobs(later(node)) == approx(seconds)


def test_on_v1_without_slurms_cpu_accounting_a_job_is_not_also_billed_to_slurmd(serve, tmp_path):
    host = Machine(tmp_path / "node", cgroups="v1")
    daemon = "/system.slice/slurmd.service"
    host.spawn(5, daemon, uid=0, comm=b"slurmd")
    host.spawn(10, daemon, uid=ADA)
    lines = f"7:freezer:/slurm/uid_{ADA}/job_9/step_0\n4:cpu,cpuacct:{daemon}\n1:name=systemd:{daemon}"
    write(host.proc / "10/cgroup", lines)
    node = serve(host=host, **PRICE)
    host.run(10, 0.5)
    settles(node, jobs, {("user:ada", "9"): 0.5})
    assert later(node).sum("tenant_cpu_seconds_total") == approx(0.5)


def test_the_user_is_the_one_who_started_the_job(machine, serve):
    """Found in mid-run, a job may also hold a `sudo`, or a rootless container's subordinate user."""
    for job, (first, stranger, uid) in enumerate(((10, 11, 0), (21, 20, 0), (30, 31, 100_999), (41, 40, 100_999))):
        machine.spawn(first, f"{SCOPE}/job_{job}/step_0/user/task_0", uid=ADA)
        machine.now += 1
        machine.spawn(stranger, f"{SCOPE}/job_{job}/step_0/user/task_0", uid=uid)
    machine.spawn(50, f"{SCOPE}/job_4/step_0/user/task_0", uid=0)
    machine.spawn(60, f"{SCOPE}/job_5/step_0/user/task_special", uid=0, comm=b"prolog.sh")
    node = serve(**PRICE)
    machine.spawn(61, f"{SCOPE}/job_5/step_0/user/task_0", uid=LIN)
    later(node)
    for pid in (10, 21, 30, 41, 50, 61):
        machine.run(pid, 0.1)
    owners = [("user:ada", str(job)) for job in range(4)] + [("user:root", "4"), ("user:lin", "5")]
    settles(node, jobs, dict.fromkeys(owners, 0.1))


def test_a_jobs_gpu_is_billed_to_it(machine, serve):
    sensors.card(machine, "amdgpu", "0000:03:00.0", "1002:74a1", {"gpu_busy_percent": 90}, power1_input=500_000_000)
    sensors.kfd_node(machine, 1, 111, bus=3)
    sensors.kfd_process(machine, machine.spawn(10, f"{SCOPE}/job_7/step_0/user/task_0"), 111, sensors.GIB)
    scrape = settles(serve(), process_watts, {10: 500})
    joules = scrape.sum("experiment_energy_joules_total", tenant="user:ada", experiment="7", component="gpu")
    assert joules == approx(scrape.sum("device_energy_joules_total", component="gpu"))
