"""The manual's `console` blocks, run as they are printed. Doctest runs its `pycon` blocks."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A command starts with a prompt, and goes on while its lines end in a backslash.
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)


def sessions_in(page):
    return re.findall(r"```console\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
@pytest.mark.parametrize(
    "page",
    [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if sessions_in(page)],
    ids=lambda page: page.name,
)
def test_a_pages_commands_print_what_it_shows(page, need, tmp_path):
    for library in ["torch"] if page.name == "training.md" else ["click", "duckdb", "pyarrow"]:
        need(library)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for session in sessions_in(page):
        printed = subprocess.check_output(
            ["sh", "-ec", "".join(COMMAND.findall(session))],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stderr=subprocess.STDOUT,
            text=True,
        )
        shown = COMMAND.sub("", session)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
