"""Find the files that ship with refclean."""

from pathlib import Path


def bundled(folder: str) -> Path:
    """Return ``data_samples`` or ``notebooks``: here in a wheel, at the top of a checkout."""
    here = Path(__file__).parent
    return here / folder if (here / folder).is_dir() else here.parents[2] / folder
