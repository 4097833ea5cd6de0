import contextlib
import itertools

import pytest

from tests.support.books import assert_balanced
from tests.support.machine import Machine
from tests.support.sensors import UNPRIVILEGED
from tests.support.servers import GREENFLOW, exporter
from tests.support.web import serving


@pytest.fixture
def machine(tmp_path):
    host = Machine(tmp_path / "machine")
    yield host
    for folder in host.proc.glob("*/fd"):
        folder.chmod(0o755)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def web(stack):
    return stack.enter_context(serving())


@pytest.fixture
def serve(tmp_path, machine, stack):
    """Starts the installed exporter on the simulated machine. At the end, its books must balance."""
    numbers, started = itertools.count(), []

    def start(env=None, interval=0.2, privileged=True, host=machine, wait=True, **settings):
        settings = {"grid": "DE", "disabled_sources": "nvml", **settings}
        env = host.env | {f"GREENFLOW_{key.upper()}": str(value) for key, value in settings.items()} | (env or {})
        command = (GREENFLOW,) if privileged else (*UNPRIVILEGED, GREENFLOW)
        options = {"env": env | {"no_proxy": "*"}, "interval": interval, "command": command, "wait": wait}
        node = stack.enter_context(exporter(tmp_path / f"e{next(numbers)}", **options))
        started.extend([node] * wait)
        return node

    yield start
    for node in started:
        scrape = node.scrape()
        assert_balanced(scrape)
        assert scrape.sum("failed_samples_total") == 0
        assert "Traceback" not in node.log.read_text()
