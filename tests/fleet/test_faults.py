"""Everything that can go wrong goes wrong in one exporter, for a minute."""

import os
import time

from pytest import approx

from tests.fleet.grids import LATEST, electricity_maps, maps_reply
from tests.fleet.looks import by_label, device_watts, intensity, platform_watts, settles, sources_up, status
from tests.fleet.packages import install, reads, steady
from tests.support import nvml, sensors
from tests.support.books import assert_balanced, assert_nothing_fell
from tests.support.dcmi import Ascend
from tests.support.machine import write
from tests.support.web import Reply, serving

HANG_SECONDS = 60
CHASSIS = "/redfish/v1/Chassis/1"
BROKEN = {
    "no_import": "import no_such_module",
    "no_open": "def open_source(_): raise RuntimeError('no licence')",
    "no_source": "def open_source(_): return 5",
    "raises": reads("raise ValueError('caf\\udce9 <b>')"),
    "exits": reads("sys.exit(3)"),
    "cancelled": "import asyncio\n" + reads("raise asyncio.CancelledError"),
    "half": reads("yield Reading('npu', 'half', watts=5)", "raise OSError('gone')"),
    "junk": reads("return [None, 'watts']"),
    "endless": reads("while True: self.reads += 1; yield Reading('npu', f'e{self.reads}', watts=float('nan'))"),
    "component": steady("Reading('toaster', 't', watts=5)"),
    "text": steady("Reading('npu', 'text', watts='5')"),
    "negative": steady("Reading('npu', 'negative', watts=-5)"),
    "nan": steady("Reading('npu', 'nan', watts=float('nan'), joules=float('inf'))"),
    "sentinel": steady("Reading('cpu', 'sentinel', watts=4294967.295), Reading('npu', 's', joules=2**64 / 1e6)"),
    "surrogate": steady("Reading('npu', 'surrogate', problem='caf\\udce9')"),
}
HOLDERS = "[Holder(10, float('nan'), -1, 7), Holder(-3, float('inf'), float('nan'))]"


def test_each_fault_costs_only_its_own_readings(machine, serve, web, stack, tmp_path):
    machine.spawn(10)
    gate = tmp_path / "gate"
    write(gate, 0)
    plugins = BROKEN | {
        "good": steady(f"Reading('npu', 'good', watts=50, utilization=float('nan'), holders={HOLDERS})"),
        "hangs": reads(f"open({str(gate)!r}).read()", "return [Reading('npu', 'hangs', watts=70)]"),
    }
    ascend, driver = Ascend(tmp_path / "lib"), nvml.Driver(tmp_path / "lib")
    ascend.add_card(0, "910B3", {"tenths": 900})
    gpu = driver.add_gpu(milliwatts=250_000)
    labels = {"energy1_label": "Esocket0", "energy1_input": 5}
    files = [
        gate,
        tmp_path / "lib/0/tenths.0",
        sensors.card(machine, "amdgpu", "0000:03:00.0", "1002:744c", power1_average=10**8) / "power1_average",
        sensors.card(machine, "xe", "0000:04:00.0", "8086:e20b", energy1_input=5) / "energy1_input",
        sensors.monitor(machine, "platform/amd_energy.0", "amd_energy", **labels) / "energy1_input",
        sensors.power_meter(machine, 0, 700),
        sensors.power_meter(machine, 1, 150, "Grace Power Socket 0"),
    ]
    bmc = stack.enter_context(serving())
    bmc.pages = {
        CHASSIS: {"Id": "1", "Power": {"@odata.id": "/p"}},
        "/p": {"PowerControl": [{"PowerConsumedWatts": 710}]},
    }
    write(tmp_path / "credentials", "a:b")
    node = serve(
        install(tmp_path, **plugins) | ascend.env | driver.env,
        interval=1,
        disabled_sources="",
        redfish_url=bmc.url + CHASSIS,
        redfish_credentials_file=tmp_path / "credentials",
        intensity_max_age_seconds=10,
        **electricity_maps(web, tmp_path, 100),
    )
    npus = {("good", "good"): 50, ("hangs", "hangs"): 70, ("card-0", "dcmi"): 90}
    wall = {("ACPI000D:00", "acpi"): 700, ("1", "redfish"): 710}
    settles(node, lambda scrape: device_watts(scrape, "npu") | platform_watts(scrape), npus | wall)

    contents = {file: file.read_bytes() for file in files}
    for file in files:  # a pipe that nobody writes to hangs its reader, as a stuck driver does
        os.mkfifo(tmp_path / "pipe")
        os.link(tmp_path / "pipe", file.with_suffix(".stuck"))
        os.replace(tmp_path / "pipe", file)
    good_power, bmc.pages["/p"] = bmc.pages["/p"], Reply(delay_seconds=HANG_SECONDS)
    web.pages[LATEST + "DE"] = Reply(maps_reply(100), delay_seconds=HANG_SECONDS)

    first = last = node.scrape()
    end = time.monotonic() + HANG_SECONDS
    while time.monotonic() < end:
        time.sleep(1)
        before, last = last, node.scrape()  # which would be refused after a stall of three intervals and 5 s
        assert_balanced(last)
        assert_nothing_fell(before, last)

    def grew(name, **labels):
        return last.sum(name, **labels) - first.sum(name, **labels)

    seconds = grew("last_sample_time_seconds")
    assert grew("samples_total") == approx(seconds, abs=2) and seconds > HANG_SECONDS - 5
    assert grew("device_energy_joules_total", device="good") == approx(50 * seconds, rel=0.03)
    assert grew("device_energy_joules_total", device=gpu.uuid) == approx(250 * seconds, rel=0.03)
    assert {name for name, up in sources_up(last).items() if up} == {"good", "nvml", "model"}
    assert sources_up(last).keys() >= {
        *plugins,
        "amdgpu",
        "intel_gpu",
        "amd_energy",
        "acpi",
        "grace",
        "dcmi",
        "redfish",
    }
    assert {sample.labels["source"] for sample in last.series("device_power_watts")} == {"good", "nvml", "model"}
    assert (platform_watts(last), intensity(last)[0]) == ({}, "table")
    assert not by_label(last, "device_energy_joules_total", "source").keys() & BROKEN
    assert "no_open: no licence" in status(node)

    bmc.pages["/p"], web.pages[LATEST + "DE"] = good_power, maps_reply(400)
    for file, content in contents.items():
        write(file, content)
        os.close(os.open(file.with_suffix(".stuck"), os.O_RDWR))  # its reader gets an empty answer
    after = settles(node, lambda scrape: device_watts(scrape, "npu"), npus)
    assert after.sum("device_energy_joules_total", device="hangs") < 70 * 30 + last.sum(
        "device_energy_joules_total", device="hangs"
    )
    settles(node, lambda scrape: scrape.sum("device_power_watts", source="amdgpu"), 100)
