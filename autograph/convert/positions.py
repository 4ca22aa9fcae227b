"""Which part of its line an instruction stands for."""

from types import CodeType

from autograph.convert.identity import IdentityTable

Columns = tuple[int, int] | None

_BYTES_PER_INSTRUCTION = 2
_tables: IdentityTable[list[Columns]] = IdentityTable()


def columns_at(code: CodeType, offset: int) -> Columns:
    """None if the expression of the instruction at this offset does not fit on one line."""
    table = _tables.get(code)
    if table is None:
        table = [
            (start, end) if line == end_line and start is not None and end and start < end else None
            for line, end_line, start, end in code.co_positions()
        ]
        _tables.put(code, table)
    return table[offset // _BYTES_PER_INSTRUCTION]
