import pytest
from pytest import approx

from tests.fleet.looks import by_label, complains, later, process_watts, settles, sources_up
from tests.support.dcmi import NO_DEVICE, NOT_PERMITTED, Ascend
from tests.support.machine import write
from tests.support.sensors import GIB


@pytest.fixture
def ascend(tmp_path):
    return Ascend(tmp_path / "dcmi")


def cards(scrape):
    return by_label(scrape, "device_power_watts", "device", component="npu", source="dcmi")


def test_each_card_is_counted_once_and_split_among_its_processes(machine, serve, ascend):
    for pid in range(10, 15):
        machine.spawn(pid)
    ascend.add_card(0, "910B2C", {"tenths": 3000, "percent": 90, "processes": {10: 20 * GIB, 11: 10 * GIB}})
    chips = [{"tenths": 4000, "percent": percent, "processes": {pid: GIB}} for pid, percent in ((12, 60), (13, 20))]
    ascend.add_card(1, "Ascend910", *chips)
    ascend.add_card(4, "310P3", {"tenths": 128}, {"tenths": 128, "percent": 50, "processes": {14: GIB}}, mcu_tenths=705)
    ascend.add_card(5, "910B2C", {"tenths": 886})
    scrape = settles(serve(ascend.env), process_watts, {10: 200, 11: 100, 12: 300, 13: 100, 14: 70.5})
    assert cards(scrape) == approx({"card-0": 300, "card-1": 400, "card-4": 70.5, "card-5": 88.6})
    assert scrape.sum("device_utilization_ratio", device="card-1") == approx(0.4)
    assert scrape.series("device_info", device="card-0", model="Ascend 910B2C")
    idle = scrape.sum("node_idle_energy_joules_total", component="npu")
    assert idle == approx(scrape.sum("device_energy_joules_total", device="card-5"))


def test_errors_cost_only_their_own_figure(serve, ascend):
    for card, tenths in enumerate((NO_DEVICE, 0, -10, 0x7FFD, 0x7FFF)):
        ascend.add_card(card, "910B3", {"tenths": tenths})
    ascend.add_card(7, "910B3", {"tenths": 1000, "percent": NOT_PERMITTED, "processes": NOT_PERMITTED})
    working = (ascend.folder / "cards").read_text()
    write(ascend.folder / "cards", NOT_PERMITTED)
    node = serve(ascend.env)
    complains(node, "dcmi_init gives error -8002")

    write(ascend.folder / "cards", working)
    settles(node, cards, {"card-7": 100})
    scrape = later(node)
    assert sources_up(scrape)["dcmi"] == 0
    unattributed = scrape.sum("node_unattributed_energy_joules_total", component="npu")
    assert unattributed == approx(scrape.sum("device_energy_joules_total", component="npu"))

    ascend.set(0, 0, tenths=900)
    settles(node, cards, {"card-0": 90, "card-7": 100})
