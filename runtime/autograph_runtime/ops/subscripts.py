"""The subscripts of `np.einsum`."""

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.template import Operand

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


class Subscripts(NamedTuple):
    """One letter for each axis, with no `...` and nothing implied."""

    operands: list[str]
    kept: str

    @property
    def every(self) -> str:
        """The letters as NumPy's iterator has them, before it sorts them by stride."""
        return self.kept + "".join(sorted(set("".join(self.operands)) - set(self.kept)))

    @property
    def repeats_a_letter(self) -> bool:
        return any(len(set(letters)) < len(letters) for letters in self.operands)

    def __str__(self) -> str:
        return f"{','.join(self.operands)}->{self.kept}"


def spell_out(subscripts: Any, ranks: Sequence[int]) -> Subscripts | None:
    """None if they are not valid for operands of these ranks."""
    if not isinstance(subscripts, str) or re.search(r"[-.] +[.>]", subscripts):
        return None
    left, arrow, kept = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks) or not all(map(_TERM.fullmatch, [*terms, kept])):
        return None
    if not arrow:
        kept = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    counts = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    dots = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    dots = dots[: max(*counts, 0)]
    pairs = zip(terms, counts, strict=True)
    operands = [term.replace("...", dots[len(dots) - count :]) for term, count in pairs]
    kept = kept.replace("...", dots)
    is_valid = (
        list(map(len, operands)) == list(ranks)
        and len(set(kept)) == len(kept)
        and set(dots) <= set(kept) <= set("".join(operands))
    )
    return Subscripts(operands, kept) if is_valid else None


def of_plain_call(node: Node) -> Subscripts | None:
    """Those of an `np.einsum` node that sums products of its inputs, by the only path."""
    subscripts, *operands = node.attrs["args"] or [None]
    if operands != list(map(Operand, range(len(node.inputs)))):
        return None
    options = node.attrs["kwargs"]
    # Two operands leave `optimize` no choice of path.
    allowed = (False, True, "greedy", "optimal") if len(operands) == 2 else (False,)
    if set(options) - {"optimize"} or options.get("optimize", False) not in allowed:
        return None
    if not all(getattr(value.type, "is_array", False) for value in node.inputs):
        return None
    found = spell_out(subscripts, [value.tensor.ndim for value in node.inputs])
    if found is None or found.repeats_a_letter:
        return None
    is_view = len(operands) == 1 and found.every == found.kept
    return None if is_view else found
