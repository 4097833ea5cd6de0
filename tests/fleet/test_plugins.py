import subprocess
import sys

from pytest import approx

from tests.fleet.looks import complains, device_watts, later, platform_watts, process_watts, settles, sources_up
from tests.fleet.packages import install, steady
from tests.support import sensors
from tests.support.machine import write
from tests.support.programs import ROOT

EXAMPLE = ROOT / "examples/greenflow-fpga"
CARD = "0000:03:00.0"


def test_the_docs_show_the_example_as_it_is():
    page = (ROOT / "docs/plugins.md").read_text()
    assert (EXAMPLE / "greenflow_fpga.py").read_text() in page
    assert (EXAMPLE / "pyproject.toml").read_text() in page


def test_the_example_installs_and_runs(machine, serve, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", EXAMPLE]
    subprocess.run(pip, check=True)
    env = {"PYTHONPATH": str(tmp_path / "site")}
    assert "fpga" not in sources_up(later(serve(env)))

    cards = machine.sys / "class/example_fpga"
    sensors.fill(cards / "fpga0", milliwatts=75_000, users=f"{machine.spawn(10)} {machine.spawn(11)}")
    sensors.fill(cards / "fpga1", milliwatts="?", users="")
    node = serve(env)
    scrape = settles(node, process_watts, {10: 37.5, 11: 37.5})
    assert device_watts(scrape, "npu") == approx({("fpga0", "fpga"): 75})
    complains(node, "fpga: cannot read fpga1")


def test_a_device_that_another_source_has_is_counted_once(machine, serve, tmp_path):
    chip = sensors.card(machine, "amdgpu", CARD, "1002:744c", power1_average=100_000_000)
    first = steady(f"Reading('gpu', '{CARD}', watts=90), Reading('npu', 'x', watts=10), Reading('cpu', 'soc', watts=9)")
    second = steady("Reading('npu', 'x', watts=20), Reading('npu', 'y', watts=30), Reading('platform', 'p', watts=500)")
    env = install(tmp_path, first=first, rapl=second)
    machine.zone("intel-rapl:0", "package-0")
    with sensors.ticking(lambda _: machine.draw("intel-rapl:0", 0.5)):
        node = serve(env, interval=0.5)
        expected = {("x", "first"): 10, ("y", "plug_rapl:rapl"): 30}
        scrape = settles(node, lambda scrape: device_watts(scrape, "npu"), expected)
        complains(node, "first: cpu soc is left out, because rapl covers it")
    assert device_watts(scrape, "cpu").keys() == {("package-0", "rapl")}
    assert device_watts(scrape, "gpu") == approx({(CARD, "amdgpu"): 100})
    assert platform_watts(scrape) == approx({("p", "plug_rapl:rapl"): 500})

    write(chip / "power1_average", "")
    settles(node, lambda scrape: device_watts(scrape, "gpu"), {})
    assert device_watts(later(node), "cpu").keys() == {("package-0", "model")}


def test_a_plug_in_replaces_the_model_and_a_rapl_that_stands_still(machine, serve, tmp_path):
    machine.zone("intel-rapl:0", "package-0")
    source = "import time; time.sleep(1)\n" + steady("Reading('cpu', 'soc', watts=9)")
    node = serve(install(tmp_path, soc=source))
    settles(node, lambda scrape: device_watts(scrape, "cpu"), {("soc", "soc"): 9})


def test_another_packages_broken_metadata_does_not_stop_the_exporter(serve, tmp_path):
    env = install(tmp_path, any="")
    write(next(tmp_path.glob("site/*/entry_points.txt")), "[console_scripts]\nno equals sign")
    assert "entry_points.txt is broken" in serve(env).log.read_text()
