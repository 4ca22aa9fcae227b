"""Native code for `fused` nodes. Importing this package registers their lowering.

`space` checks the sizes and finds the strides, `terms` turns the block into formulas for one item,
`schedule` assigns those to sweeps over a row, `nest` emits the loops and `launch` runs them in
`chunks`. `detours` handles writes to memory that the loops also read, and `borrowing` finds
the rows that NumPy computes faster.
"""

from autograph_runtime.backends.native.loops import lowering
from autograph_runtime.backends.native.loops.support import supports

__all__ = ["lowering", "supports"]
