"""Pictures that travel inside the page, so that the browser asks for nothing."""

from base64 import b64encode
from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageOps

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")
_THUMBNAIL = (420, 420)


def data_url(image: Image.Image, kind: str) -> str:
    """Encode an image as ``"png"`` or ``"jpeg"``."""
    encoded = BytesIO()
    image.save(encoded, kind)
    return f"data:image/{kind};base64,{b64encode(encoded.getvalue()).decode('ascii')}"


def names_a_photo(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower().endswith(PHOTO_SUFFIXES)


def thumbnail(name: str, folders: Sequence[Path]) -> str | None:
    """Find a photo by its path, which may be relative to one of the folders, and shrink it."""
    path = name.strip().replace("\\", "/")
    # To open //server/share is to sign in to whichever machine the layer's author named.
    if path.startswith("//"):
        return None
    for folder in folders:
        try:
            return _shrunk(folder / path)
        except (OSError, ValueError, Image.DecompressionBombError):
            continue
    return None


@lru_cache(maxsize=512)
def _shrunk(path: Path) -> str:
    with Image.open(path, formats=("JPEG", "PNG", "TIFF", "WEBP")) as image:
        image.thumbnail(_THUMBNAIL)
        return data_url(ImageOps.exif_transpose(image).convert("RGB"), "jpeg")
