"""Notices when `tf.recompute_grad` repeats a forward pass.

It runs the repeat inside `variable_scope.variable_scope`, which its module uses for nothing else. Patching that name
also catches functions that were decorated before the hook started.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from greenflow_hook.tensorflow.analysis.graphs import recomputed_ops
from greenflow_hook.tensorflow.private import context, custom_gradient, ops

threads: set[int] = set()  # those that are recomputing eagerly. Nearly always empty, which is quick to test


def is_active() -> bool:
    return bool(threads) and threading.get_ident() in threads


def install() -> None:
    custom_gradient.variable_scope = _VariableScopeModule(custom_gradient.variable_scope)


class _VariableScopeModule:
    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)

    @contextlib.contextmanager
    def variable_scope(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        marking = _marking_thread() if context.executing_eagerly() else _marking_ops(ops.get_default_graph())
        with marking, self._module.variable_scope(*args, **kwargs) as scope:
            yield scope


@contextlib.contextmanager
def _marking_thread() -> Iterator[None]:
    nested = is_active()
    threads.add(threading.get_ident())
    try:
        yield
    finally:
        if not nested:
            threads.discard(threading.get_ident())


@contextlib.contextmanager
def _marking_ops(graph: Any) -> Iterator[None]:
    before = graph.num_operations()
    yield
    recomputed_ops.setdefault(graph, set()).update(op.name for op in graph.get_operations()[before:])
