"""One job on a simulated RAPL machine with a known power curve, beside more or less background load."""

from itertools import pairwise

from tests.support.machine import Machine

PEAK_WATTS = 300
LINEAR = ((0, 0.2), (1, 1.0))  # load and power, as parts of their peaks; the model would guess 18 W of idle, not 60
BENT = ((0, 0.11), (0.1, 0.31), (0.5, 0.75), (1, 1.0))
CPUS, JOB_LOAD, DAEMON_LOAD, JOB_SECONDS = 20, 0.2, 0.01, 50


def watts(curve, load):
    (x0, y0), (x1, y1) = next(pair for pair in pairwise(curve) if load <= pair[1][0])
    return PEAK_WATTS * (y0 + (y1 - y0) * (load - x0) / (x1 - x0))


def job_joules(folder, curve, background, copies=1):
    """Each copy's CPU energy. The exporter is not told the idle power, but sees the machine nearly idle first."""
    machine = Machine(folder, cpus=CPUS)
    machine.zone("intel-rapl:0", "package-0")
    daemon, neighbour = machine.spawn(2, "/system.slice/daemon.service"), machine.spawn(3, "/system.slice/load.service")
    jobs = [machine.spawn(10 + copy, f"/system.slice/job{copy}.service") for copy in range(copies)]
    machine.watch()
    busy = {daemon: DAEMON_LOAD, neighbour: background, **dict.fromkeys(jobs, JOB_LOAD)}
    for loads in [{daemon: DAEMON_LOAD}] * 3 + [busy] * (JOB_SECONDS // 5):
        for pid, load in loads.items():
            machine.run(pid, load * CPUS * 5)
        machine.draw("intel-rapl:0", watts(curve, sum(loads.values())) * 5)
        scrape = machine.sample(5)
    return [scrape.sum("process_energy_joules_total", pid=pid, component="cpu") for pid in jobs]
