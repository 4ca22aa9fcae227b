"""Original and converted source in two columns, each line beside the first that it became."""

import itertools
import textwrap
from collections.abc import Iterator, Sequence

from autograph_runtime.marks import printable

_Cell = tuple[int | None, str]
"""The number of an original line, and some text."""

_EMPTY: _Cell = (None, "")
_GUTTER = 5
_SEPARATOR = " | "
_NARROWEST = 24


def side_by_side(
    original: Sequence[str], span: range, converted: Sequence[tuple[str, int | None]], width: int
) -> str:
    """The numbers in both columns are those of original lines."""
    rows = list(_aligned(original, span, converted))
    room = max(width - 2 * _GUTTER - len(_SEPARATOR), 2 * _NARROWEST)
    longest = max((len(text.expandtabs(4)) for (_, text), _ in rows), default=0)
    left_width = max(min(longest, room // 2), _NARROWEST)
    lines = []
    for left, right in rows:
        halves = _wrapped(left, left_width), _wrapped(right, room - left_width)
        for first, second in itertools.zip_longest(*halves, fillvalue=""):
            lines.append(f"{first:{_GUTTER + left_width}}{_SEPARATOR}{second}".rstrip())
    return "\n".join(lines)


def _aligned(
    original: Sequence[str], span: range, converted: Sequence[tuple[str, int | None]]
) -> Iterator[tuple[_Cell, _Cell]]:
    following = span.start
    for text, origin in converted:
        if origin is None or origin < following:
            if text:
                yield _EMPTY, (origin, text)
            continue
        yield from (((n, original[n - 1]), _EMPTY) for n in range(following, origin))
        yield (origin, original[origin - 1]), (origin, text)
        following = origin + 1
    yield from (((n, original[n - 1]), _EMPTY) for n in range(following, span.stop))


def _wrapped(cell: _Cell, width: int) -> list[str]:
    number, text = cell
    gutter = f"{number or '':>{_GUTTER - 1}} "
    shown = printable(text.expandtabs(4))
    indent = min(len(shown) - len(shown.lstrip()) + 4, width // 2)
    lines = textwrap.wrap(shown, width, subsequent_indent=" " * indent) or [""]
    return [gutter + lines[0], *(" " * _GUTTER + line for line in lines[1:])]
