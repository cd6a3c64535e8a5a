"""Brings the README and the examples into the site, so that one set of links serves both."""

from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parent
# The reports' own `cached` is a cached property, and so gives attributes and not methods.
griffe.stdlib_decorators["streameval._reports.table.cached"] = {"cached", "property"}


def on_files(files, config):
    examples = [path for path in (ROOT / "examples").rglob("*.*") if path.suffix != ".pyc"]
    places = {path.relative_to(ROOT).as_posix(): path for path in examples}
    for place, path in {"index.md": ROOT / "README.md", **places}.items():
        files.append(File.generated(config, place, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("](docs/", "](").replace("](../examples/", "](examples/")
