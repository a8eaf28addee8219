"""Write a result whole or not at all, and never over the user's own files."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from refclean.errors import OutputError


def checked_target(
    path: str | PathLike[str],
    *,
    inputs: Iterable[Path],
    is_ours: Callable[[Path], bool],
    overwrite: bool,
) -> Path:
    """Refuse to replace an input and, without ``overwrite``, anything but an earlier result."""
    target = Path(path).expanduser()
    if not target.exists():
        return target
    if any(source.exists() and target.samefile(source) for source in inputs):
        raise OutputError(f"{target} is one of the inputs. Choose another name.")
    if not (overwrite or target.stat().st_size == 0 or is_ours(target)):
        raise OutputError(
            f"{target} exists and is not an earlier result of this kind. Choose another name, "
            "or pass overwrite=True to replace it."
        )
    return target


@contextmanager
def draft_of(target: Path) -> Iterator[Path]:
    """Give a path in a scratch folder beside ``target``, and move that file there on success."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".refclean-") as folder:
            draft = Path(folder) / target.name
            yield draft
            draft.replace(target)
    except OSError as error:
        raise OutputError(
            f"Cannot write {target}: {error.strerror or error}. Check that the folder can be "
            "written to, that the disk has room and that no other program has the file open."
        ) from error
