"""TensorFlow runs in child processes, because the hook's patches last as long as a process does."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
ENVIRONMENT = {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": "", "KERAS_BACKEND": "tensorflow"}


def start(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, **ENVIRONMENT, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """Its output, and the lines in which the hook warned about TensorFlow."""
    try:
        output, errors = process.communicate(timeout=800)
    finally:
        process.kill()
    assert process.returncode == 0, errors[-4000:]
    return output, [line for line in errors.splitlines() if line.startswith("greenflow:") and "uncounted" in line]
