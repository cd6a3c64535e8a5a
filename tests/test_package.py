"""The package as a whole: its public names, its layers and what it imports."""

import ast
import sys
from pathlib import Path

import streameval as se
from tests.processes import run_python

PACKAGE = Path(se.__file__).parent
LAYERS = [
    "_inputs",
    "_state",
    "_metrics",
    "_reports",
    "_saving",
    "_accumulators",
    "_monitoring",
    "integrations",
    "plot",
    "_cli",
]
# Only type checkers import the last one.
DEPENDENCIES = ["numpy", "sortedcontainers", "typing_extensions"]
EXTRAS = {
    "torch": ["torch"],
    "dask": ["dask"],
    "spark": ["pyspark", "pyarrow"],
    "_cli": ["click", "duckdb", "matplotlib", "prometheus_client", "pyarrow", "rich"],
    "plot": ["matplotlib"],
    "prometheus": ["prometheus_client"],
}


def test_the_public_names():
    assert se.__all__ == [
        "BinaryMetrics",
        "BinaryReport",
        "ConfusionMatrix",
        "ConfusionReport",
        "JoinStats",
        "LabelJoin",
        "MulticlassMetrics",
        "MulticlassReport",
        "MultilabelMetrics",
        "MultilabelReport",
        "Rolling",
        "ScoreScaleWarning",
        "Sliced",
        "SlicedReport",
        "TimeWindow",
        "from_bytes",
        "load",
    ]


def test_imports_point_down_the_layers_and_only_the_outer_ones_need_an_extra():
    for level, layer in enumerate(LAYERS):
        for path in (PACKAGE / layer).glob("*.py"):
            extra = EXTRAS.get(path.stem if layer == "integrations" else layer, ())
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    top, *rest = getattr(node, "module", node.names[0].name).split(".")
                    if top == "streameval":
                        assert rest[0] in LAYERS[: level + 1], path
                    else:
                        assert top in {*DEPENDENCIES, *extra, *sys.stdlib_module_names}, path


def test_a_large_read_works_while_python_shuts_down():
    program = """
import atexit, numpy as np, streameval as se
metrics, score = se.BinaryMetrics(), np.linspace(0, 1, 3 * 10**6)
metrics.update(score > 0.5, score)
atexit.register(lambda: print(metrics.compute().roc_auc))
"""
    assert run_python("-c", program) == "1.0\n"
