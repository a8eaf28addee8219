"""Keep the user's text as text in a figure."""

import re

_TEX_DELIMITER = re.compile(r"\$(?=\$)|\\(?=[\[(])")
_ZERO_WIDTH_SPACE = "\u200b"


def plain(text: object) -> str:
    """Break up, invisibly, the delimiters that would make Bokeh typeset text as mathematics."""
    return _TEX_DELIMITER.sub(lambda found: found[0] + _ZERO_WIDTH_SPACE, str(text))
