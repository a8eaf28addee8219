"""ENVI headers, and the data files that go with them."""

import gzip
import os
import re
import shutil
import threading
import zlib
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from refclean.errors import RasterError, listing

_ENTRY = re.compile(r"^([^=\n]+)=[ \t]*(?:\s*\{([^}]*)\}|(.*))", re.MULTILINE)
_DATA_SUFFIXES = ("", ".dat", ".img", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi", ".gz")
_SIDECARS = {".hdr", ".xml", ".ovr", ".sta", ".prj", ".enp", ".txt", ".csv", ".png", ".jpg"}
_INFLATING = threading.Lock()


def read_header(path: Path) -> dict[str, str]:
    """Read a header's entries that have a value, under lower-case keys.

    GDAL's own copy of them stops at the first very long line, and can be overridden by a
    stale ``.aux.xml``.
    """
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
    text = "\n".join(line for line in lines if not line.lstrip().startswith(";"))
    entries = ((key, (braced or plain).strip()) for key, braced, plain in _ENTRY.findall(text))
    return {" ".join(key.lower().split()): value for key, value in entries if value}


def header_list(header: dict[str, str], key: str, length: int) -> list[str] | None:
    """Return an entry that has one value for each band."""
    if key not in header:
        return None
    values = [value.strip() for value in header[key].rstrip(", \n").split(",")]
    if len(values) != length:
        raise RasterError(f"its {key!r} has {len(values)} values for {length} bands")
    return values


def data_file(header: Path) -> Path:
    """Find the data file of ``x.hdr`` or ``x.dat.hdr``."""
    beside = [
        path
        for path in sorted(header.parent.iterdir())
        if header.stem in (path.name, path.stem) and path.suffix.lower() not in _SIDECARS
        if path.is_file()
    ]
    exact = [path for path in beside if path.name == header.stem]
    found = exact or [path for path in beside if path.suffix.lower() in _DATA_SUFFIXES] or beside
    if len(found) != 1:
        cause = f"could describe {listing(path.name for path in found)}" if found else "has no data"
        raise RasterError(f"The header {header} {cause} beside it. Open the data file itself.")
    return found[0]


def check_length(path: Path, expected: int, *, compressed: bool) -> None:
    """Refuse a data file that is too short, whose missing part GDAL would fill with zeros."""
    length = os.fstat(inflated(path).fileno()).st_size if compressed else path.stat().st_size
    if length < expected:
        raise RasterError(
            f"{path} is truncated: it holds {length:,} bytes, and its header describes "
            f"{expected:,}. Copy it again, or correct the header."
        )


def inflated(path: Path) -> IO[bytes]:
    """Return a temporary copy of a gzip file's content, made once for each process.

    Gzip cannot seek, so reading windows from the file itself takes quadratic time.
    """
    state = path.stat()
    with _INFLATING:
        return _inflate(path, (state.st_mtime_ns, state.st_size))


@lru_cache(maxsize=32)
def _inflate(path: Path, _version: tuple[int, int]) -> IO[bytes]:
    copy = TemporaryFile()  # noqa: SIM115  (lives as long as its place in the cache)
    try:
        with gzip.open(path) as stream:
            shutil.copyfileobj(stream, copy)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        copy.close()
        raise RasterError(f"{path} is truncated or damaged ({error}). Copy it again.") from error
    copy.flush()
    return copy
