"""Runs the pieces of a loop on the pool, so that a stop leaves a prefix of its trips done.

The algorithm is in team.ll.
"""

from collections.abc import Sequence
from pathlib import Path

from llvmlite import ir

from autograph_runtime.backends.native import engine, pool, support
from autograph_runtime.backends.native.support.abi import WORD
from autograph_runtime.backends.native.symbols import I1, I64, POINTER, declare_function

PIECE = ir.FunctionType(I64, [POINTER, POINTER, I64, I64])
"""Of a member of the team, the captured values, the first index and the number of trips. It gives
0 if it gave up."""
MAX_PIECES = 256
PIECE_WORK = 2**15
"""Enough to hide the cost of taking a piece."""

_SPINS = 50_000
"""About a tenth of a millisecond, after which a waiting thread sleeps."""
_JOB = (
    *("call", "site", "records", "start", "trips", "piece_trips", "function"),
    *("slabs", "slab_count", "next", "limit", "prefix", "at_work", "caller_is_absent"),
    *("interrupted", "copies"),
)
_MEMBER = ("job", "piece", "worker")


def emit_run(builder: ir.IRBuilder, arguments: Sequence[ir.Value]) -> ir.Value:
    """`arguments` are those of an `ENTRY`, the `PIECE` function, the slabs and their number."""
    types = [POINTER if isinstance(each.type, ir.PointerType) else each.type for each in arguments]
    run = declare_function(builder.module, "team.run", I64, types, _code().address("run"))
    return builder.call(run, arguments)


def emit_may_go_on(builder: ir.IRBuilder, member: ir.Value) -> ir.Value:
    """Whether the member's piece is still wanted. On the calling thread it also handles signals."""
    address = _code().address("may_go_on")
    function = declare_function(builder.module, "team.may_go_on", I1, [POINTER], address)
    function.calling_convention = "preserve_mostcc"
    return builder.call(function, [member])


@engine.once
def _code() -> engine.MachineCode:
    fields = {name: WORD * place for each in (_JOB, _MEMBER) for place, name in enumerate(each)}
    fields["complete"] = fields["copies"] + WORD * MAX_PIECES
    constants = {
        # One more flag, which is never set, ends the prefix.
        "JOB_BYTES": fields["complete"] + WORD * (MAX_PIECES + 1),
        "MEMBER_BYTES": WORD * len(_MEMBER),
        "MAX_PIECES": MAX_PIECES,
        "PIECE_WORK": float(PIECE_WORK),
        "SPINS": _SPINS,
        "THREADS": pool.thread_count(),
    }
    source = support.expand(Path(__file__).with_suffix(".ll").read_text(), constants, fields)
    addresses = {name: support.address_of(name) for name in ("poll_signals", "release_gil")}
    return engine.compile_module(source, addresses | {"parallel_for": pool.parallel_for_address()})
