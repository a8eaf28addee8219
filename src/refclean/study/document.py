"""The study file as a tree of text, with the line of every key and value.

YAML's own types are never used, since they make False of ``no``, 10 of ``012`` and text of
``1e-4``. What a value means is left to the key that it stands under.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from refclean.errors import RefcleanError

MOST_BYTES = 200_000
MOST_VALUES = 20_000
MOST_LEVELS = 8

#: The keys and list positions that lead to a value.
Place = tuple[str | int, ...]

_EMPTY = ("", "~", "null")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_BACKSLASHES = "Between double quotes a backslash is an escape: use single quotes, or none."


class StudyError(RefcleanError):
    """The study file cannot be read, or asks for something that cannot be done."""


class Document:
    """``tree`` holds dicts, lists and strings. A key without a value is left out of it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Place, int] = {}
        root = self._compose(_text(path))
        if not isinstance(root, yaml.MappingNode):
            raise StudyError(f"{path} holds no 'key: value' lines. `refclean init` writes them.")
        self.tree = self._convert(root, ())

    def __contains__(self, place: Place) -> bool:
        return place in self._lines

    def error(self, faults: Iterable[tuple[Place, str]]) -> StudyError:
        """Name each fault with its line and key, in the order of the file."""
        located = sorted((self._line(place), self._key(place) + text) for place, text in faults)
        return StudyError("\n".join(f"{self._where(line)}: {text}" for line, text in located))

    def _line(self, place: Place) -> int:
        return self._lines.get(place) or (self._line(place[:-1]) if place else 0)

    def _where(self, line: int) -> str:
        return f"{self.path.name}, line {line}" if line else self.path.name

    def _key(self, place: Place) -> str:
        keys = ".".join(part for part in place if isinstance(part, str))
        return f"{keys}: " if keys else ""

    def _compose(self, text: str) -> yaml.Node | None:
        # YAML forbids tabs, and a no-break space pasted from a web page would not indent.
        text = text.expandtabs(2).replace("\xa0", " ")
        try:
            return yaml.compose(text, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            where = self._where(text.count("\n", 0, error.position) + 1)
            raise StudyError(f"{where}: not plain text. Save the file as UTF-8.") from None
        except RecursionError:
            raise self._too_large(()) from None

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> StudyError:
        context, problem = error.context or "", error.problem or ""
        opened_earlier = any(word in context for word in ("flow", "quoted", "simple key"))
        mark = error.context_mark if opened_earlier else error.problem_mark
        if "escape" in problem:
            advice = _BACKSLASHES
        elif "alias" in context + problem:
            advice = "Put a value that starts with * between single quotes."
        else:
            advice = (
                "Write 'key: value' with a space after the colon, indent the keys of a section "
                "alike, close brackets and quotes, and quote a value that holds ': '."
            )
        where = self._where(mark.line + 1 if mark else 0)
        return StudyError(f"{where}: not valid YAML ({problem}). {advice}")

    def _too_large(self, place: Place) -> StudyError:
        limit = f"A study holds at most {MOST_VALUES:,} values in {MOST_LEVELS} levels"
        return self.error([(place[:1], f"{limit}, with aliases written out.")])

    def _convert(self, node: yaml.Node, place: Place) -> Any:
        if len(self._lines) > MOST_VALUES or len(place) > MOST_LEVELS:
            raise self._too_large(place)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            self._lines |= {(*place, k): v.start_mark.line + 1 for k, v in enumerate(node.value)}
            return [self._convert(item, (*place, k)) for k, item in enumerate(node.value)]
        if getattr(node, "style", None) == '"' and _UNPRINTABLE.search(node.value):
            raise self.error([(place, _BACKSLASHES)])
        return node.value.strip()

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        tree = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise StudyError(f"{self._where(line)}: a key must be a word.")
            name = re.sub(r"[ -]", "_", key.value.strip().casefold())
            here = (*place, name)
            earlier, self._lines[here] = self._lines.get(here), line
            if earlier:
                raise self.error([(here, f"This key is on line {earlier} too. Keep one of them.")])
            bare = isinstance(value, yaml.ScalarNode) and not value.style
            if not (bare and value.value.casefold() in _EMPTY):
                tree[name] = self._convert(value, here)
        return tree


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise StudyError(
                f"{path} is larger than {MOST_BYTES // 1000} kB, the limit for a study file. "
                "Name many files by a pattern, such as scans/*.hdr."
            )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise StudyError(
            f"Cannot read the study file {path}: {error.strerror}. `refclean init` writes one."
        ) from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise StudyError(
            f"{path.name}, line {line}: the text is not UTF-8. Save the file with that encoding."
        ) from None
