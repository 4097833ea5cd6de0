"""Starts programs with and without the hook, and compares what they report."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
TENSORFLOW_PYTHON = str(ROOT / ".venv/bin/python")


def python(*arguments, executable=sys.executable, **environment):
    # On a busy machine, threads that wait by spinning make small operations a hundred times slower.
    environment = {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive", **environment}
    done = subprocess.run(
        [executable, *map(str, arguments)], cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def program(source, **options):
    return python("-c", textwrap.dedent(source), **options)


def run(file, when, *names, **options):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        done = python("-m", "tests.frameworks.script", file, when, report, *names, **options)
        return json.loads(report.read_text()) | {"stderr": done.stderr}


run_once = functools.cache(run)


def assert_exact(report, name, ignoring=()):
    outcome = report["scenarios"][name]
    assert outcome["error"] is None, outcome["error"]
    assert outcome["checks"], "the scenario checks nothing"
    for check in outcome["checks"]:
        expected = {field: value for field, value in check["expected"].items() if field not in ignoring}
        assert {field: check["actual"][field] for field in expected} == expected, f"at line {check['line']}"


def assert_identical(hooked, plain, name):
    assert plain["scenarios"][name]["error"] is None, plain["scenarios"][name]["error"]
    ours, theirs = ({(c["line"], c["digest"]) for c in run["scenarios"][name]["checks"]} for run in (hooked, plain))
    assert ours == theirs
