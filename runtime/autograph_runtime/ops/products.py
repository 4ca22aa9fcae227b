"""Matrix products."""

from collections.abc import Sequence

import numpy as np

from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op
from autograph_runtime.graph.types import TensorType, Type, c_order
from autograph_runtime.ops.inference import (
    asking_numpy,
    broadcast,
    computed,
    may_clash,
    order_kept,
    phantom,
)


def _inner_sizes(left: TensorType, right: TensorType) -> tuple[int | None, int | None]:
    return left.shape[-1], right.shape[-2 if right.ndim > 1 else 0]


class MatMul(Op):
    """`left @ right`, for arrays of any rank but 0."""

    def infer(self, node: Node) -> Sequence[Type]:
        left, right = (value.tensor for value in node.inputs)
        inner = _inner_sizes(left, right) if left.ndim and right.ndim else (0, 1)
        with asking_numpy():
            if None not in inner and inner[0] != inner[1]:
                np.matmul(phantom(left), phantom(right))
            dtype = np.matmul.resolve_dtypes((left.dtype, right.dtype, None))[-1]
        batch = broadcast(left.shape[:-2], right.shape[:-2])
        shape = (*batch, *left.shape[-2:-1], *(right.shape[-1:] if right.ndim > 1 else ()))
        # Only the batch axes follow the operands' layout.
        order = c_order(len(shape))
        if len(batch) > 1:
            return [computed(dtype, shape, order_kept(_product_of_ones, [left, right], len(shape)))]
        return [computed(dtype, shape, order)]

    def kernel(self, node: Node) -> Kernel:
        return np.matmul

    def effects(self, node: Node) -> Effects:
        left, right = (value.tensor for value in node.inputs)
        unknown = None in _inner_sizes(left, right)
        return Effects(may_raise=unknown or may_clash(left.shape[:-2], right.shape[:-2]))


def _product_of_ones(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Stand-ins for a known and an unknown inner size need not agree, so use one item of each."""
    product: np.ndarray = left[..., :1] @ (right[..., :1, :] if right.ndim > 1 else right[:1])
    return product


matmul = MatMul("matmul")
