"""The workbench's JavaScript and CSS, which go to the browser as they are written."""

from importlib.resources import files


def asset(name: str) -> str:
    """Read a file of ``static/``."""
    return (files("refclean.widgets") / "static" / name).read_text(encoding="utf-8")
