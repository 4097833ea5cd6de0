"""Runs a module of scenarios in this process, with or without the hook, and writes what happened as JSON.

    python -m tests.hook.tensorflow.harness MODULE hooked|plain OUTPUT [SCENARIO]...

A scenario is a public function that takes a `Run`.
"""

import contextlib
import hashlib
import importlib
import inspect
import json
import sys
import traceback
from pathlib import Path

import numpy as np

import greenflow_hook


class Run:
    def __init__(self):
        self.checks = []
        self._digest = hashlib.sha256()

    @contextlib.contextmanager
    def expect(self, *, uncounted=None, recomputed=0, **figures):
        """The work inside must add these figures to the totals. Unless it is stated, nothing may be uncounted."""
        line = inspect.stack(0)[2].lineno
        before = greenflow_hook.totals()
        yield
        after = greenflow_hook.totals()
        expected = {**figures, "recomputed": recomputed}
        counted = {name: getattr(after, name) - getattr(before, name) for name in expected}
        added = {op: calls - before.uncounted.get(op, 0) for op, calls in after.uncounted.items()}
        counted["uncounted"] = {op: calls for op, calls in added.items() if calls}
        self.checks.append({"line": line, "counted": counted, "expected": {**expected, "uncounted": uncounted or {}}})

    def keep(self, *results):
        """These must be the same, bit for bit, with and without the hook."""
        import tensorflow as tf

        for result in tf.nest.flatten(results, expand_composites=True):
            self._digest.update(result.encode() if isinstance(result, str) else np.asarray(result).tobytes())

    def report(self):
        return {"checks": self.checks, "digest": self._digest.hexdigest()}


def main(module_name, mode, output, *chosen):
    if mode == "hooked":
        greenflow_hook.start()
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    module = importlib.import_module(f"{__package__}.{module_name}")
    reports = {}
    for name, scenario in vars(module).items():
        if inspect.isfunction(scenario) and [*inspect.signature(scenario).parameters] == ["run"]:
            if name.startswith("_") or (chosen and name not in chosen):
                continue
            run = Run()
            tf.random.set_seed(1)
            try:
                scenario(run)
                reports[name] = run.report()
            except Exception:
                reports[name] = {"error": traceback.format_exc()}
    Path(output).write_text(json.dumps(reports, default=int))


if __name__ == "__main__":
    main(*sys.argv[1:])
