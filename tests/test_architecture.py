"""Imports point one way."""

import ast
from graphlib import TopologicalSorter

from htkwrap.core.shipped import PACKAGE

# Each may import only from those before it.
LAYERS = """core runtime formats kernels audio htk data hmm features evaluation measures classifiers utterance
sequence recordings model recipes report runs api cli __init__ __main__""".split()  # noqa: SIM905


def imports():
    """Each module's, wherever in it they stand."""
    modules = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")
    }
    graph = {}
    for module, path in modules.items():
        graph[module] = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("htkwrap"):
                for name in (f"{node.module}.{alias.name}".removeprefix("htkwrap.") for alias in node.names):
                    graph[module].add(name if name in modules else name.rpartition(".")[0] or name)
    return graph


def test_layers():
    def layer(module):
        module = module.replace("htk.__init__", "__init__")  # which only gathers public names
        return LAYERS.index(module.partition(".")[0])

    assert [
        (module, other)
        for module, others in imports().items()
        for other in others
        if layer(other) > layer(module)
    ] == []


def test_no_cycles():
    graph = imports()
    assert set(TopologicalSorter(graph).static_order()) >= graph.keys()


def test_the_two_kinds_are_apart_and_name_no_engine():
    for module, others in imports().items():
        for kind, rival in (("utterance", "sequence"), ("sequence", "utterance")):
            if module.startswith((f"{kind}.", f"recipes.{kind}.", "measures.", "classifiers.")):
                banned = ("htk.engine", "htk.programs", "hmm.builtin", f"recipes.{rival}")
                assert not [other for other in others if other.startswith(banned)], module
