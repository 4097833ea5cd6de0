"""The private copy of a graph on which a Session really runs.

A Session finds feeds and fetches by name, so the program's own tensors work on the copy. Nodes cannot be changed
once a Session has seen them. So calls, branches and loops are rewritten as they are copied, before any fetch is known.
"""

import threading
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from greenflow_hook.tensorflow import catalogue, pending
from greenflow_hook.tensorflow.analysis import graphs
from greenflow_hook.tensorflow.analysis.layout import Form, Scope, Site
from greenflow_hook.tensorflow.analysis.walk import analyse
from greenflow_hook.tensorflow.private import c_api_util, graph_pb2, ops
from greenflow_hook.tensorflow.private import pywrap_tf_session as c_api
from greenflow_hook.tensorflow.rewriting.recording import Recorder
from greenflow_hook.tensorflow.rewriting.writer import Writer

_STRUCTURAL = catalogue.CALLS | catalogue.BRANCHES | catalogue.LOOPS


class Shadow:
    def __init__(self) -> None:
        self.graph = ops.Graph()
        self._lock = threading.RLock()
        self._copied = 0
        self._operations: dict[str, Any] = {}  # the copy's C operations, by name
        self._functions: set[str] = set()
        self._sites: dict[str, Site] = {}  # by the name of the rewritten node
        self._has_frames = False

    def is_empty(self) -> bool:
        return not self._copied

    def catch_up(self, original: Any) -> None:
        """Copy the ops that the program has added since the last time."""
        with self._lock:
            if original.num_operations() == self._copied:
                return
            added = original.get_operations()[self._copied :]
            self._has_frames |= any(op.type == "Enter" for op in added)
            addition = graph_pb2.GraphDef(versions=original.graph_def_versions)
            self._copy_functions(original, addition)
            library = graphs.Library(original)
            for op in added:
                if op.type in _STRUCTURAL or op.type in self._functions:
                    addition.MergeFrom(self._rewritten(op, library))
                else:
                    addition.node.append(op.node_def)
            self._import(addition)
            self._copied += len(added)

    def available(self, scope: Scope) -> Scope:
        """The scope, with what each of its rewritten nodes does record in place of what it was asked to."""
        sites = []
        for site in scope.sites:
            if site.form in (Form.SWITCH, Form.FRAME):
                sites.append(replace(site, scopes=[self.available(site.scopes[0])]))
            elif site.node and site.node.name in self._sites:
                sites.append(self._sites[site.node.name])
        return replace(scope, sites=sites)

    def record(self, scope: Scope) -> tuple[str, Any]:
        """Add the nodes for an available scope. Returns the name and the handle of the tensor to fetch."""
        addition = graph_pb2.GraphDef(versions=self.graph.graph_def_versions)
        writer = Writer(addition.node, in_function=False)
        label = writer.concat(Recorder().scope(scope, writer))
        with self._lock:
            self._import(addition)
        return label, self._output(label)

    def _copy_functions(self, original: Any, addition: Any) -> None:
        for name, function in original._functions.items():
            if name not in self._functions:
                self._functions.add(name)
                addition.library.function.append(function.cached_definition)
                if gradient := getattr(function, "grad_func_name", None):
                    addition.library.gradient.add(function_name=name, gradient_func=gradient)

    def _rewritten(self, op: Any, library: graphs.Library) -> Any:
        piece = graph_pb2.GraphDef(node=[op.node_def])
        try:
            walk = analyse(graphs.alone(op, library))
            recorder, writer = Recorder(), Writer(piece.node, in_function=False)
            if self._has_frames and op.inputs:
                writer = writer.anchored(op.inputs[0].name)
            for site in walk.scope.trimmed(walk.region.needs()).sites:
                self._sites[op.name] = replace(site, output=recorder.site(site, writer))
            piece.library.function.extend(recorder.twins)
        except Exception as error:
            pending.warn(op.type, error)
            return graph_pb2.GraphDef(node=[op.node_def])
        return piece

    def _import(self, addition: Any) -> None:
        scoped = c_api_util.ScopedTFImportGraphDefOptions()
        options = scoped.options
        c_api.TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, False)
        for node in addition.node:
            c_api.TF_ImportGraphDefOptionsAddReturnOperation(options, node.name)
        self._link({label for node in addition.node for label in node.input}, options)
        with self.graph._c_graph.get() as graph, c_api_util.tf_buffer(addition.SerializeToString()) as buffer:
            results = c_api_util.ScopedTFImportGraphDefResults(
                c_api.TF_GraphImportGraphDefWithResults(graph, buffer, options)
            )
        imported = c_api.TF_ImportGraphDefResultsReturnOperations(results.results)
        self._operations.update(zip((node.name for node in addition.node), imported, strict=True))

    def _link(self, labels: Iterable[str], options: Any) -> None:
        """Connect inputs to the nodes that were copied earlier."""
        for label in labels:
            name, _, index = label.lstrip("^").partition(":")
            if name in self._operations and label.startswith("^"):
                c_api.TF_ImportGraphDefOptionsRemapControlDependency(options, name, self._operations[name])
            elif name in self._operations:
                c_api.TF_ImportGraphDefOptionsAddInputMapping(options, name, int(index or 0), self._output(label))

    def _output(self, label: str) -> Any:
        name, _, index = label.partition(":")
        return c_api_util.tf_output(self._operations[name], int(index or 0))
