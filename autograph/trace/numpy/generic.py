"""The rule for the long tail: one node that calls the function itself.

The node's types come from a trial on stand-ins, and promise only what every run must share with
that trial. The node checks them when it runs, so a wrong promise is a refusal, never a wrong value.
"""

import itertools
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autograph.trace.control.branches import branch
from autograph.trace.core.concretize import concrete_if_possible
from autograph.trace.core.emit import emit_node, natively
from autograph.trace.core.values import Staged, is_array, is_tensor
from autograph.trace.numpy.arrays import NUMERIC, copied
from autograph.trace.numpy.registry import Decline, decline_unless
from autograph.trace.numpy.sizes import product, python_op, shape_of
from autograph.trace.numpy.stand_ins import templates, trial, trial_if_empty
from autograph_runtime import ops
from autograph_runtime.graph.template import Operand, fill, leaves, map_leaves
from autograph_runtime.graph.types import BOOL, Shape, TensorType, laid_out, type_of
from autograph_runtime.ops import traits
from autograph_runtime.ops.long_tail import library_name

_MOST_CONSTANT_ITEMS = 2**16


def generic(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Stage the call, or return `NotImplemented` if the type of its result is not to be known."""
    name = library_name(function)
    if name is None:
        return NotImplemented
    try:
        return _Call(function, name, *map_leaves(_known_if_flag, (args, kwargs))).stage()
    except Decline:
        return NotImplemented


def sized_call(shape: Shape, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Like `generic`, for a rule that knows sizes of the result which no trial could promise."""
    name = library_name(function)
    assert name is not None
    return _Call(function, name, args, kwargs, shape).stage()


def _known_if_flag(leaf: Any) -> Any:
    """A flag may decide the result's rank, as `keepdims` does, or how many results there are."""
    return concrete_if_possible(leaf) if is_tensor(leaf) and leaf.type == BOOL else leaf


class _Call:
    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        shape: Shape | None = None,
    ) -> None:
        self.function, self.name, self.shape = function, name, shape
        self.operands: list[Staged] = []
        self.args, self.kwargs = templates((args, kwargs), self.operands)
        self.tensors = [operand.tensor for operand in self.operands if is_tensor(operand)]
        self.arrays = [tensor for tensor in self.tensors if tensor.is_array]
        self.has_lists = len(self.tensors) < len(self.operands)
        self.named = traits.named_arguments(function, self.args, self.kwargs)
        self.fresh = traits.is_fresh(name)

    def stage(self) -> Any:
        if self.operands:
            return self._stage_on_operands()
        with np.errstate(all="warn"), warnings.catch_warnings(record=True, action="always") as seen:
            result = natively(self._run, [])
        if seen or "empty" in self.name or not _can_be_constant(leaves(result)):
            return self._emit(result, [])
        return map_leaves(lambda item: copied(item) if type(item) is np.ndarray else item, result)

    def _stage_on_operands(self) -> Any:
        types = [operand.type for operand in self.operands]
        usual = trial(self._run, types, nonzero=traits.has(self.name, traits.PRINTS_AT_ZERO))
        first = self.operands[0]
        if traits.has(self.name, traits.RETYPED_IF_EMPTY) and is_array(first):
            empty = trial_if_empty(self._run, types)
            if empty and _kind_of(empty[0]) != _kind_of(usual[0]):
                has_items = python_op(operator.gt, product(shape_of(first)), 0)
                return branch(has_items, lambda: self._emit(*usual), lambda: self._emit(*empty))
        return self._emit(*usual)

    def _emit(self, result: Any, samples: Sequence[Any]) -> Any:
        outs = self._outs(result, samples)
        written = self._written(outs)
        items = [] if result is None else leaves(result)
        returned = {id(samples[place]): place for place in outs}
        types = [
            self.operands[returned[id(item)]].type if id(item) in returned else self._promised(item)
            for item in items
        ]
        shared = written if self.fresh else range(len(self.operands))
        node = emit_node(
            ops.library(self.function),
            [operand.value for operand in self.operands],
            args=self.args,
            kwargs=self.kwargs,
            types=tuple(types),
            unpack=isinstance(result, tuple | list),
            views=tuple(place for place in shared if self._names_memory(place)),
            writes=written,
        )
        outputs = iter(node.outputs)

        def staged(item: Any) -> Staged:
            output = Staged(next(outputs))
            return self.operands[returned[id(item)]] if id(item) in returned else output

        return None if result is None else map_leaves(staged, result)

    def _run(self, samples: Sequence[Any]) -> Any:
        return self.function(*fill(self.args, samples), **fill(self.kwargs, samples))

    def _names_memory(self, place: int) -> bool:
        return is_array(self.operands[place]) or not is_tensor(self.operands[place])

    def _outs(self, result: Any, samples: Sequence[Any]) -> list[int]:
        """The operands that receive the result and are returned."""
        if traits.has(self.name, traits.UPDATES_FIRST):
            return _places(self.args[:1])
        later = _places(self.args[1:]) if self.fresh else []
        unnamed = [place for place in later if is_array(self.operands[place])]
        return _places(self.named.get("out")) or [p for p in unnamed if samples[p] is result]

    def _written(self, outs: Sequence[int]) -> tuple[int, ...]:
        if not traits.writes_first(self.name, self.named):
            return tuple(outs)
        # The function would change a copy of a list, and the user's would stay as it is.
        decline_unless(self.args and type(self.args[0]) is Operand and is_array(self.operands[0]))
        return tuple(dict.fromkeys([0, *outs]))

    def _promised(self, item: Any) -> TensorType:
        seen = type_of(item)
        if not isinstance(seen, TensorType) or seen.dtype.kind in "SU":
            raise Decline
        if not seen.is_array:
            return seen
        decline_unless(item.flags.aligned)  # Native code cannot hold a field of a packed record.
        exact = self._has_exact_sizes()
        shape = seen.shape if exact else self._loose_shape(seen)
        writeable = seen.writeable and (self.fresh or all(t.writeable for t in self.arrays))
        promised = replace(seen, shape=shape, writeable=writeable)
        if self._has_sure_layout(seen, exact):
            return laid_out(promised, seen.order, seen.contiguous)
        # A single item counts as contiguous, but its stride shows what more of them would be.
        has_gaps = item.shape == (1,) and item.strides[0] > item.itemsize
        return laid_out(promised, None, contiguous=self.fresh and seen.contiguous and not has_gaps)

    def _has_staged_integer(self) -> bool:
        return any(not tensor.ndim and tensor.dtype.kind in "biu" for tensor in self.tensors)

    def _has_exact_sizes(self) -> bool:
        if self.has_lists or self._has_staged_integer():
            return False
        if self.operands and traits.is_sized_by_items(self.name, self.args, self.named):
            return False
        return all(tensor.is_static for tensor in self.arrays)

    def _loose_shape(self, seen: TensorType) -> tuple[int | None, ...]:
        first = self.operands[0]
        if self.shape is not None:
            return self.shape
        if self.name == "np.argwhere":
            return None, seen.shape[1]
        keeps_shape = traits.has(self.name, traits.KEEPS_SHAPE) and self.args[:1] == (Operand(0),)
        if keeps_shape and is_array(first) and first.tensor.ndim == seen.ndim:
            return first.tensor.shape
        return (None,) * seen.ndim

    def _has_sure_layout(self, seen: TensorType, exact: bool) -> bool:
        if exact:
            return all(tensor.contiguous for tensor in self.arrays)
        # A short axis hides where it lies, and an integer may be the axis to work along.
        if self.has_lists or 0 in seen.shape or 1 in seen.shape:
            return False
        if not all(t.c_contiguous or (self.fresh and t.c_ordered) for t in self.arrays):
            return False
        if seen.ndim < 2:
            return self.fresh
        return self.fresh and seen.c_contiguous and not (self.arrays and self._has_staged_integer())


def _kind_of(result: Any) -> tuple[Any, ...]:
    return type(result), result.dtype, result.ndim


def _can_be_constant(items: Sequence[Any]) -> bool:
    """Whether these results are small, and copies of them would be just like them."""
    for type_ in map(type_of, items):
        if not isinstance(type_, TensorType) or type_.dtype.kind not in NUMERIC:
            return False
        if not (type_.contiguous and type_.writeable) or (type_.size or 0) > _MOST_CONSTANT_ITEMS:
            return False
    return not any(np.may_share_memory(*pair) for pair in itertools.combinations(items, 2))


def _places(template: Any) -> list[int]:
    return [leaf.index for leaf in leaves(template) if type(leaf) is Operand]
