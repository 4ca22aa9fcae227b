"""The ops that loop fusion makes."""

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from autograph_runtime.graph.nodes import MAY_RAISE, Effects, Kernel, Node, Op
from autograph_runtime.graph.types import INT, Type, array_type, covers
from autograph_runtime.ops.inference import known_ints

_Size = TypeVar("_Size")


class Fused(Op):
    """Runs its one block of plain nodes, whose parameters are its inputs. The outputs are new.

    The attributes say how the block can run as one loop nest, provided that no unknown size
    broadcasts. Loops are numbered from the outermost in.

    - `loops`: for each node of the block, the loop that runs along each axis that it iterates
      over, with None for an axis of size 1. Constants and views have no entries.
    - `unrolled`: the loops that are written out, so that they can be nested anywhere.
    - `overlaps`: pairs of an input that is written and an input that may share its memory. The
      block reads the second only before it writes the first.
    """

    def infer(self, node: Node) -> Sequence[Type]:
        (body,) = node.blocks
        for param, value in zip(body.params, node.inputs, strict=True):
            if not covers(param.type, value.type):
                raise TypeError(f"expected {param.type}, not {value.type}")
        return [result.type for result in body.results]


class Rotate(Op):
    """`np.roll(array, shifts, every axis)` of an array in C order."""

    def infer(self, node: Node) -> Sequence[Type]:
        source = node.inputs[0].tensor
        if not source.c_ordered or not source.is_static:
            raise TypeError("the array must have a known shape, in C order")
        return [array_type(source.dtype, source.shape)]

    def kernel(self, node: Node) -> Kernel:
        shifts = node.attrs["shifts"]
        return lambda array: np.roll(array, shifts, tuple(range(len(shifts))))


class BroadcastSize(Op):
    """The size that axes of these sizes broadcast to, if they do."""

    def infer(self, node: Node) -> Sequence[Type]:
        known_ints(node.inputs)
        return [INT]

    def kernel(self, node: Node) -> Kernel:
        return lambda first, second: second if first == 1 else first


class CheckShapes(Op):
    """Raises as NumPy would for arrays of these shapes. `ranks` divides up the inputs.

    With `mask`, the second array is a mask for the first. Otherwise they must broadcast.
    """

    def infer(self, node: Node) -> Sequence[Type]:
        if len(known_ints(node.inputs)) != sum(node.attrs["ranks"]):
            raise TypeError("there must be a size for every axis")
        return []

    def kernel(self, node: Node) -> Kernel:
        def check(*sizes: int) -> None:
            arrays = [np.broadcast_to(False, shape) for shape in split_shapes(node, sizes)]
            if node.attrs["mask"]:
                operator.getitem(*arrays)
            else:
                np.nditer(arrays, ["zerosize_ok"])

        return check

    def effects(self, node: Node) -> Effects:
        return MAY_RAISE


def split_shapes(node: Node, sizes: Iterable[_Size]) -> list[list[_Size]]:
    """One thing for each input of a `check_shapes` node, as a list for each array."""
    remaining = iter(sizes)
    return [list(itertools.islice(remaining, rank)) for rank in node.attrs["ranks"]]


fused = Fused("fused")
rotate = Rotate("rotate")
check_shapes = CheckShapes("check_shapes")
broadcast_size = BroadcastSize("broadcast_size")
