"""Lowerings of the array ops that are not fused. Each module loads when a graph first needs it."""

from autograph_runtime import ops
from autograph_runtime.backends.native.registry import lowered_in

lowered_in(f"{__name__}.convolution", "np.convolve", "np.correlate")
lowered_in(f"{__name__}.einsum", "np.einsum")
lowered_in(f"{__name__}.indexing", ops.gather, ops.scatter)
lowered_in(f"{__name__}.joining", ops.stack, ops.list_stack, ops.concatenate)
lowered_in(f"{__name__}.linalg", ops.Library)
lowered_in(f"{__name__}.products", ops.matmul)
lowered_in(f"{__name__}.python_random", ops.draw)
lowered_in(f"{__name__}.random", ops.draw)
lowered_in(f"{__name__}.scans", ops.accumulate)
lowered_in(f"{__name__}.searching", ops.Library)
lowered_in(f"{__name__}.sorting", "np.sort", "np.argsort", "np.ndarray.argsort")
