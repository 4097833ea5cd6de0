"""The search for a GPU's users, on a clock that the test moves."""

import os
import time

import pytest
from pytest import approx

from greenflow_exporter.sources.drm import DrmClients
from tests.support.sensors import drm_client, open_file

CARD = "0000:03:00.0"


@pytest.fixture
def read(machine, monkeypatch):
    clients = DrmClients(str(machine.proc))

    def read(seconds=5):
        machine.now += seconds
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: machine.now)
            return {holder.pid: holder.utilization for holder in clients.holders().get(CARD, ())}

    return read


def test_a_busy_time_that_dips_is_not_counted_again(machine, read):
    machine.spawn(10)
    seen = []
    for seconds in (10, 12, 11, 13):
        drm_client(machine, 10, CARD, 1, {"engine-gfx": f"{seconds * 10**9} ns"})
        seen.append(read()[10])
    assert seen == [None, approx(0.4), 0, approx(0.2)]


def test_files_are_searched_seldom_yet_a_late_opener_is_found_in_30_seconds(machine, read, monkeypatch):
    for pid in (10, 11):
        open_file(machine, machine.spawn(pid), 0, "/dev/null")
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(str(path)) or listdir(path))
    for _ in range(120):
        machine.run(11, 1)
        assert read() == {}
    assert listed.count(f"{machine.proc}/10/fd") == 1
    assert listed.count(f"{machine.proc}/11/fd") <= 30

    drm_client(machine, 11, CARD, 1, {"engine-gfx": "0 ns"})
    machine.run(11, 1)
    drm_client(machine, machine.spawn(12), CARD, 2, {"engine-gfx": "1000000000 ns"})
    assert read()[12] == approx(0.2)
    assert read(25).keys() == {11, 12}
    machine.exit(11)
    assert read().keys() == {12}
