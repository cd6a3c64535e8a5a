"""The package as a whole: its public names, its layers, what it imports and what tests patch."""

import ast
import inspect
import re
import sys
from functools import cache
from graphlib import TopologicalSorter
from importlib.metadata import version
from pathlib import Path

import pytest

import streameval as se
from tests.conftest import TINY_LIMITS
from tests.processes import run_python

PACKAGE = Path(se.__file__).parent
LAYERS = [
    "_core",
    "_inputs",
    "_state",
    "_metrics",
    "_reports",
    "_saving",
    "_accumulators",
    "_wrappers",
    "_join",
    "_review",
    "_page",
    "integrations",
    "plot",
    "_files",
    "_monitor",
    "_cli",
]
# Only type checkers import the last one.
DEPENDENCIES = ["filelock", "numpy", "sortedcontainers", "typing_extensions"]
EXTRAS = {
    "_reports": ["pandas"],  # Only `to_frame` imports it.
    "torch": ["torch"],
    "_device": ["torch"],
    "lightning": ["lightning", "torch"],
    "_repeats": ["lightning", "torch"],
    "dask": ["dask"],
    "spark": ["pyspark", "pyarrow"],
    "_files": ["duckdb", "msgspec", "pyarrow", "rich"],
    "_monitor": ["prometheus_client", "pyarrow", "rich", "waitress"],
    "_page": ["jinja2"],
    "web": ["prometheus_client"],
    "_cli": ["click"],
    "plot": ["matplotlib"],
    "prometheus": ["prometheus_client"],
}


def test_the_public_names():
    assert se.__all__ == [
        "BinaryMetrics",
        "BinaryReport",
        "ClassDistributionReport",
        "ConfusionMatrix",
        "ConfusionReport",
        "DistributionReport",
        "Grouped",
        "GroupedReport",
        "JoinStats",
        "LabelJoin",
        "MulticlassMetrics",
        "MulticlassReport",
        "MultilabelMetrics",
        "MultilabelReport",
        "Paired",
        "PairedReport",
        "Periods",
        "PeriodsReport",
        "Review",
        "Rolling",
        "ScoreDistribution",
        "ScoreScaleWarning",
        "Sliced",
        "SlicedReport",
        "TimeWindow",
        "compiled",
        "from_bytes",
        "load",
        "review",
    ]


@cache
def tree_of(path):
    return ast.parse(path.read_text(encoding="utf-8"))


@cache
def nodes_of(path):
    return list(ast.walk(tree_of(path)))


def imports_of(path):
    """Every module that the file names, also inside functions and for type checkers only."""
    for node in nodes_of(path):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down_the_layers_and_only_the_outer_ones_need_an_extra():
    for level, layer in enumerate(LAYERS):
        for path in (PACKAGE / layer).rglob("*.py"):
            extra = EXTRAS.get(path.stem if layer == "integrations" else layer, ())
            for top, *rest in (module.split(".") for module in imports_of(path)):
                if top == "streameval":
                    assert not rest or rest[0] in LAYERS[: level + 1], path
                else:
                    assert top in {*DEPENDENCIES, *extra, *sys.stdlib_module_names}, path


def test_the_command_line_uses_no_private_attribute():
    for path in (PACKAGE / "_cli").rglob("*.py"):
        names = {node.attr for node in nodes_of(path) if isinstance(node, ast.Attribute)}
        assert {name for name in names if re.match("_[^_]", name)} <= {"_replace"}, path


def test_no_files_import_each_other():
    graph = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): set(imports_of(path))
        for path in PACKAGE.rglob("*.py")
    }
    assert set(graph) <= set(TopologicalSorter(graph).static_order())  # It raises on a cycle.


def copies_in(node):
    """The names whose values the code takes once and for all, so that a later patch is missed."""
    if isinstance(node, ast.ImportFrom):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
        yield node.id if isinstance(node, ast.Name) else node.attr
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        # A function's body runs at each call, unless its results are cached.
        decorators = getattr(node, "decorator_list", [])
        if not any(re.search(r"cache\b", ast.unparse(decorator)) for decorator in decorators):
            children = [node.args, *decorators]
    for child in children:
        yield from copies_in(child)


@pytest.mark.parametrize(
    ("source", "is_copied"),
    [
        ("from limits import LIMIT", True),
        ("TWICE = 2 * limits.LIMIT", True),
        ("class Sorter: rows = LIMIT", True),
        ("def cut(rows=LIMIT): pass", True),
        ("@cache\ndef most(): return LIMIT", True),
        ("LIMIT = 5\ndef most(): return LIMIT + limits.LIMIT", False),
    ],
)
def test_each_way_to_copy_a_constant_is_seen(source, is_copied):
    assert ("LIMIT" in set(copies_in(ast.parse(source)))) == is_copied


def test_no_constant_that_a_test_patches_has_an_unpatched_copy():
    patched = {name for _, name, _ in TINY_LIMITS}
    for path in Path(__file__).parent.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        patched.update(re.findall(r'setattr\(\s*[^,]+,\s*"(_?[A-Z][A-Z_]*)"', text))

    for path in PACKAGE.rglob("*.py"):
        assert not patched.intersection(copies_in(tree_of(path))), path


def subclasses_of(kind):
    for subclass in kind.__subclasses__():
        yield subclass
        yield from subclasses_of(subclass)


def test_no_subclass_overrides_a_tiny_limit_with_an_unpatched_one():
    patched = {(owner, name) for owner, name, _ in TINY_LIMITS if isinstance(owner, type)}
    for owner, name in patched:
        overriding = {(kind, name) for kind in subclasses_of(owner) if name in vars(kind)}
        assert {pair for pair in overriding if "streameval" in pair[0].__module__} <= patched


def test_the_version_is_the_installed_one():
    assert se.__version__ == version("streameval")


def public_callables():
    report = se.MulticlassMetrics(2).compute()
    found = {getattr(se, name) for name in se.__all__ if name != "compiled"}
    for owner in [*found, type(report.macro), type(report.per_class[0])]:
        if isinstance(owner, type):
            members = inspect.getmembers(owner, inspect.isfunction)
            found |= {member for name, member in members if not name.startswith("_")}
    return [member for member in found if member.__module__.startswith("streameval")]


def test_every_public_docstring_is_complete():
    for member in public_callables():
        text = inspect.getdoc(member)
        assert ">>> " in text, member
        if member in (se.JoinStats, se.ScoreScaleWarning):
            continue
        assert "Cost:" in text, member
        if member.__name__.endswith(("Report", "Review")):  # Users do not build these.
            continue
        signature = inspect.signature(member)
        for name in signature.parameters.keys() - {"self"}:
            assert re.search(rf"^    \**{name}: ", text, re.MULTILINE), (member, name)
            assert "Raises:" in text, member
        assert ("Returns:" in text) == (signature.return_annotation is not None), member


def test_every_wrapper_keeps_its_reports_type(need, tmp_path):
    snippet = tmp_path / "snippet.py"
    snippet.write_text(
        """
from typing import Any, assert_type
import streameval as se

binary, matrix = se.BinaryMetrics(), se.ConfusionMatrix()
assert_type(se.Rolling(binary, 100).compute(), se.BinaryReport)
assert_type(se.Rolling(binary, 100).compute().f1, float)
assert_type(se.Sliced(matrix).compute()["FR"], se.ConfusionReport)
assert_type(se.Sliced(se.MultilabelMetrics(2)).compute().overall, se.MultilabelReport)
window = se.TimeWindow(se.Sliced(se.MulticlassMetrics(3)), "1h", "1m")
assert_type(window.compute(), se.SlicedReport[se.MulticlassReport])
assert_type(window.history()[0].report.other, se.MulticlassReport)
assert_type(se.LabelJoin(window + window, "1h").compute()["FR"], se.MulticlassReport)
assert_type(se.Sliced(se.Paired(binary)).compute()["FR"].baseline, se.BinaryReport)
unparameterised: se.Rolling = se.Rolling(matrix, 5)
assert_type(unparameterised.compute(), Any)
se.Rolling(binary, 100).compute().f2  # type: ignore[attr-defined]
""",
        encoding="utf-8",
    )
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    output, _, status = need("mypy.api").run([*options, str(snippet)])
    assert status == 0, output


def test_a_large_read_works_while_python_shuts_down():
    program = """
import atexit, numpy as np, streameval as se
metrics, score = se.BinaryMetrics(), np.linspace(0, 1, 3 * 10**6)
metrics.update(score > 0.5, score)
atexit.register(lambda: print(metrics.compute().roc_auc))
"""
    assert run_python("-c", program) == "1.0\n"
