"""What converted code calls, under the name `ag`. Outside a trace each is plain Python."""

from autograph.operators.binding import to_graph
from autograph.operators.calls import call, do_not_convert, is_unconverted
from autograph.operators.comprehensions import comprehension, for_clause, unpack, unpacking
from autograph.operators.control_flow import (
    and_,
    both,
    either,
    for_stmt,
    if_exp,
    if_stmt,
    local,
    not_,
    or_,
    try_stmt,
    while_stmt,
    with_stmt,
)
from autograph.operators.patterns import match_class, match_items, match_mapping, match_sequence

__all__ = [
    "and_",
    "both",
    "call",
    "comprehension",
    "do_not_convert",
    "either",
    "for_clause",
    "for_stmt",
    "if_exp",
    "if_stmt",
    "is_unconverted",
    "local",
    "match_class",
    "match_items",
    "match_mapping",
    "match_sequence",
    "not_",
    "or_",
    "to_graph",
    "try_stmt",
    "unpack",
    "unpacking",
    "while_stmt",
    "with_stmt",
]
