"""The `streameval` command, which needs the `cli` extra."""

import sys
from importlib.util import find_spec

_CLI_EXTRA = [
    "click",
    "duckdb",
    "jinja2",
    "msgspec",
    "prometheus_client",
    "pyarrow",
    "rich",
    "waitress",
]


class _NoPandas:
    """Hides pandas, which pyarrow would import. That takes as long as reading millions of rows."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command does without pandas.", name=name)


def main() -> None:
    if missing := [name for name in _CLI_EXTRA if find_spec(name) is None]:
        remedy = 'Install the cli extra: pip install ".[cli]" in a clone.'
        print(f"streameval: the command needs {', '.join(missing)}. {remedy}", file=sys.stderr)
        raise SystemExit(2)
    sys.meta_path.insert(0, _NoPandas())
    from streameval._cli.commands import streameval

    streameval(prog_name="streameval")


if __name__ == "__main__":
    main()
