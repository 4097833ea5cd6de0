"""The package as users get it, outside the checkout."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.programs import ROOT, program
from tests.support.servers import Scrape

NOBODY = 65534


def python_for_everyone():
    for python in (os.path.realpath(sys.executable), "/usr/bin/python3"):
        try:
            subprocess.run([python, "-c", "import sys; assert sys.version_info >= (3, 10)"], user=NOBODY, check=True)
            return python
        except (OSError, subprocess.CalledProcessError):
            continue
    pytest.skip("this needs root, and a Python that other users may run")


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request):
    python = python_for_everyone()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        if request.param == "wheel":
            subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, capture_output=True)
            [source] = folder.glob("*.whl")
        else:
            source = f"git+{ROOT.as_uri()}"
        subprocess.run([python, "-m", "venv", "--without-pip", folder / "env"], check=True)
        path = {"PATH": f"{os.environ['PATH']}:{Path(program('git')).parent}"}
        pip = [sys.executable, "-m", "pip", "--python", folder / "env/bin/python", "install", "--quiet"]
        subprocess.run([*pip, "-c", ROOT / "constraints.txt", source], check=True, env=os.environ | path)
        yield folder / "env/bin/greenflow"


@pytest.mark.parametrize("uid", [0, NOBODY])
def test_serve_needs_no_configuration(installed, uid):
    driver = [sys.executable, "-m", "tests.e2e.unconfigured", str(uid), installed, "serve"]
    result = subprocess.run(["unshare", "--mount", "--net", *driver], capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stderr
    scrape = Scrape(result.stdout)
    assert scrape.sum("process_cpu_seconds_total", comm="greenflow") > 0
    assert scrape.sum("samples_total") <= 2  # they are due after 1 s and 6 s
    assert ("hooks connect to /run/greenflow/hook.sock" in result.stderr) == (uid == 0)
    assert ("set GREENFLOW_SOCKET" in result.stderr) == (uid != 0)
