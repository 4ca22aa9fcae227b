"""Finds the nests whose rows are best computed by one of NumPy's own inner loops.

That is a nest of one operation, for which NumPy has hand-written vector code that beats ours.
Its rows are still cut into chunks for the threads.
"""

import sys

import numpy as np

from autograph_runtime import ops
from autograph_runtime.backends.native import host, numpy_loops
from autograph_runtime.backends.native.loops.space import Space
from autograph_runtime.backends.native.mathlib.powers import SIMPLE_EXPONENTS
from autograph_runtime.backends.native.values import known
from autograph_runtime.graph.nodes import Node
from autograph_runtime.passes.fuse.iteration import output_loops

_SHORTEST_ROW = 64
_FASTER_WITH_AVX512 = (np.cbrt, np.log, np.log2, np.log10, np.power, np.tan)


def loop_for(space: Space, member: Node) -> numpy_loops.Loop | None:
    if not isinstance(member.op, ops.Elementwise) or not _is_faster_in_numpy(member):
        return None
    dtypes = member.op.loop_dtypes(member)
    pairs = zip(member.inputs, dtypes, strict=False)
    if any(value.tensor.is_array and value.tensor.dtype != dtype for value, dtype in pairs):
        return None
    return numpy_loops.find(member.op.ufunc, dtypes) if _is_alone(space, member) else None


def _is_faster_in_numpy(member: Node) -> bool:
    assert isinstance(member.op, ops.Elementwise)
    ufunc, dtype, last = member.op.ufunc, member.outputs[0].tensor.dtype, member.inputs[-1]
    if ufunc is np.floor_divide and dtype.kind in "iu":
        return not last.tensor.ndim and not last.is_constant
    has_fixed_exponent = ufunc is np.power and dtype.kind == "f" and last.is_constant
    if has_fixed_exponent and not last.tensor.ndim and float(last.constant) in SIMPLE_EXPONENTS:
        return False
    has_library = sys.platform == "linux" and "avx512dq" in host.features()
    return has_library and dtype.kind == "f" and ufunc in _FASTER_WITH_AVX512


def _is_alone(space: Space, member: Node) -> bool:
    """Whether all that the nest does is to store this member's items, in long rows."""
    stored = [*space.results, *space.targets]
    others = [other.op for other in space.members if other is not member]
    if space.unrolled or not space.rolled or len(stored) != 1:
        return False
    if others != [ops.assign] * len(space.targets):
        return False
    loops = space.rolled_among(output_loops(member, space.members[member]))
    return (
        stored[0].base.tensor.dtype == member.output.tensor.dtype
        and len(loops) == len(space.rolled)
        and (known(space.extents[space.rolled[-1]]) or _SHORTEST_ROW) >= _SHORTEST_ROW
    )
