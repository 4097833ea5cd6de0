"""`greenflow run` hooks every Python in the tree, and is otherwise not felt by it."""

import ast
import json
import venv
from pathlib import Path

import pytest

import greenflow_hook
from tests.local.jobs import PYTHON, call, measure, measured, saved, script
from tests.support.servers import GREENFLOW, exporter


@pytest.fixture
def other(tmp_path):
    """Another environment, which has none of our packages."""
    venv.create(tmp_path / "other", symlinks=True)
    (packages,) = tmp_path.glob("other/lib/*/site-packages")
    # It lacks all that the adapter needs, so a hooked process reports it as uncounted.
    (packages / "torch.py").write_text("ANSWER = 42")
    return tmp_path / "other/bin/python", packages


def test_work_is_counted_in_forks_spawns_and_short_subprocesses(tmp_path):
    source = """
        import multiprocessing

        if sys.argv[1:]:
            work(100)
        elif __name__ == "__main__":
            work(1)
            for method in ("fork", "spawn"):
                child = multiprocessing.get_context(method).Process(target=work, args=(10,))
                child.start()
                child.join()
            for _ in range(5):
                subprocess.run(["sh", "-c", f"{sys.executable} {__file__} again"])
    """
    report = measure(tmp_path, PYTHON, script(tmp_path, source))
    assert (report["flops"]["matrix"], report["problems"]) == (521, [])


def test_another_environment_is_hooked_and_sees_nothing_else_of_ours(tmp_path, other):
    source = """
        import importlib.util, torch
        print(torch.ANSWER, [importlib.util.find_spec(name) for name in ("msgspec", "greenflow_exporter")])
    """
    result = call(tmp_path, *measured(other[0], script(tmp_path, source)))
    assert result.stdout == "42 [None, None]\n"
    assert saved(tmp_path)["uncounted_ops"] == {"torch": 1}


@pytest.mark.parametrize("pythonpath", [None, "lib"])
def test_a_python_without_a_framework_loads_nothing(tmp_path, other, pythonpath):
    probe = "import json, os, sys; print(json.dumps([sys.path, sorted(sys.modules), os.listdir('/proc/self/task')]))"
    plain, wrapped = (
        json.loads(call(tmp_path, *prefix, other[0], "-c", probe, env={"PYTHONPATH": pythonpath}).stdout)
        for prefix in ((), measured())
    )
    assert wrapped[0] == plain[0]
    assert set(wrapped[1]) - set(plain[1]) <= {"sitecustomize"}
    assert len(wrapped[2]) == 1


@pytest.mark.parametrize("place", ["PYTHONPATH", "site-packages"])
def test_the_users_own_sitecustomize_still_runs_once(tmp_path, other, place):
    python, packages = other
    (tmp_path / "lib").mkdir()
    if place == "site-packages" and call(tmp_path, python, "-c", "import sitecustomize").returncode == 0:
        place = "PYTHONPATH"  # Debian's Python has one of its own, which hides this
    folder = tmp_path / "lib" if place == "PYTHONPATH" else packages
    (folder / "sitecustomize.py").write_text("import sys; sys.runs = getattr(sys, 'runs', 0) + 1; MARK = 'mine'")
    job = script(tmp_path, "print(sys.runs); import sitecustomize; print(sitecustomize.MARK, sys.runs); work(5)")
    assert call(tmp_path, *measured(python, job), env={"PYTHONPATH": tmp_path / "lib"}).stdout == "1\nmine 1\n"
    assert saved(tmp_path)["flops"]["matrix"] == 5


def test_a_python_that_is_too_old_runs_unharmed_and_says_so(tmp_path, other):
    python, packages = other
    (packages / "old.pth").write_text("import sys; sys.version_info = (3, 8, 0)")
    result = call(tmp_path, *measured(python, "-c", "import torch; print(torch.ANSWER)"))
    assert (result.returncode, result.stdout) == (0, "42\n")
    assert result.stderr.startswith(f"greenflow: cannot count the FLOPs of {python}: it needs Python 3.10 or later\n")
    tree = ast.parse((Path(greenflow_hook.__file__).parent / "startup/sitecustomize.py").read_text())
    newer = (ast.JoinedStr, ast.NamedExpr, ast.AnnAssign, ast.Nonlocal)
    assert not [node for node in ast.walk(tree) if isinstance(node, newer) or getattr(node, "annotation", None)]


def test_the_hosts_exporter_hears_of_the_work_too_and_idle_pythons_are_no_workers(tmp_path):
    worker = script(tmp_path, "work(700); time.sleep(1)")
    idler = script(tmp_path, "import greenflow_hook; time.sleep(1.2)", "idler.py")
    with exporter(tmp_path / "host") as host:
        command = "run", "--experiment", "both", *measured("sh", "-c", f"{PYTHON} {idler}; {PYTHON} {worker}")[2:]
        call(tmp_path, GREENFLOW, *command, env={"GREENFLOW_SOCKET": host.socket})
        scrape = host.until(lambda scrape: scrape.sum("experiment_flops_total", experiment="both"))
    assert scrape.sum("experiment_flops_total", experiment="both") == saved(tmp_path)["flops"]["matrix"] == 700
    assert len(scrape.series("process_info")) == 1
