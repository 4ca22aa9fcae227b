"""Advanced indexing: the parts of an array that index arrays, or one mask, pick out.

Anything wrong with an index goes to the kernel, before the array is written.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.lowerings.indexing import sliced as sliced
from autograph_runtime.backends.native.operations.masks import count_true, each_true
from autograph_runtime.backends.native.operations.traversal import (
    axes_of,
    broadcast_shape,
    each_index,
    item_as,
    native_array,
    same_sizes,
    stretched,
    subarray,
)
from autograph_runtime.backends.native.registry import Decline
from autograph_runtime.backends.native.values import Array, advance, i64, multiply
from autograph_runtime.graph.nodes import Value
from autograph_runtime.ops.indexing import Entry, subscript

_INTP = np.dtype(np.int64)


class Selection:
    """`array[index]`. Its axes are the picked ones, at `place`, among those that are kept."""

    def __init__(
        self, context: Context, array: Array, index: Sequence[Entry], operands: Sequence[Value]
    ) -> None:
        self._context, self._builder = context, context.builder
        self.pickers: list[Array] = []
        """The index arrays, or the mask."""
        builder, data = context.builder, array.data
        axes = iter(zip(array.shape, array.strides, strict=True))
        picked: list[tuple[ir.Value, ir.Value]] = []
        kept: list[tuple[ir.Value, ir.Value]] = []
        places: set[int] = set()
        for part in subscript(index, operands):
            if part is None:
                kept.append((i64(1), i64(0)))
            elif isinstance(part, slice):
                size, stride = next(axes)
                start, length, step = sliced(context, part, size)
                data = advance(builder, data, multiply(builder, start, stride))
                kept.append((length, multiply(builder, stride, step)))
            elif part.tensor.is_array:
                places.add(len(kept))
                self.pickers.append(native_array(context, part))
                is_mask = part.tensor.dtype.kind == "b"
                picked += [next(axes) for _ in range(part.tensor.ndim if is_mask else 1)]
            else:
                places.add(len(kept))
                size, stride = next(axes)
                at = self._wrapped(context.scalar(part), size, checked=True)
                data = advance(builder, data, multiply(builder, at, stride))
        self.place = places.pop() if len(places) == 1 else 0
        shape, strides = zip(*picked, *kept, strict=True)
        self._array = replace(array, data=data, shape=shape, strides=strides)
        self._picked_sizes, self.kept_shape = shape[: len(picked)], shape[len(picked) :]

        self.is_mask = any(picker.dtype.kind == "b" for picker in self.pickers)
        if self.is_mask and len(self.pickers) > 1:
            raise Decline("a mask is combined with another index array")
        self._space = broadcast_shape(builder, [picker.shape for picker in self.pickers])
        if self.is_mask:
            context.fall_back_unless(same_sizes(builder, self._space, self._picked_sizes))
        self._stretched = [stretched(context, picker, self._space) for picker in self.pickers]

    @functools.cached_property
    def picked_shape(self) -> list[ir.Value]:
        """For a mask, the first use emits a pass that counts."""
        if not self.is_mask:
            return self._space
        return [count_true(self._context, self.pickers[0])]

    @property
    def shape(self) -> list[ir.Value]:
        return [*self.kept_shape[: self.place], *self.picked_shape, *self.kept_shape[self.place :]]

    def picked_first(self, array: Array) -> Array:
        """An array of the selection's shape, with the picked axes moved to the front."""
        axes, end = range(len(array.shape)), self.place + len(self.picked_shape)
        return axes_of(array, [*axes[self.place : end], *axes[: self.place], *axes[end:]])

    def check_bounds(self) -> None:
        if not self.is_mask:
            for picker, size in zip(self.pickers, self._picked_sizes, strict=True):
                with each_index(self._context, picker.shape) as indices:
                    self._wrapped(item_as(self._context, picker, indices, _INTP), size, True)

    @contextmanager
    def parts(self, checked: bool) -> Iterator[tuple[Array, list[ir.Value]]]:
        """A loop that gives each picked part of the array, and its indices on the picked axes."""
        context, builder = self._context, self._builder
        if self.is_mask:
            with each_true(context, self.pickers[0]) as (at, place):
                yield subarray(builder, self._array, at), [place]
            return
        with each_index(context, self._space) as indices:
            at = [
                self._wrapped(item_as(context, picker, indices, _INTP), size, checked)
                for picker, size in zip(self._stretched, self._picked_sizes, strict=True)
            ]
            yield subarray(builder, self._array, at), indices

    def _wrapped(self, index: ir.Value, size: ir.Value, checked: bool) -> ir.Value:
        builder = self._builder
        is_negative = builder.icmp_signed("<", index, i64(0))
        index = builder.select(is_negative, builder.add(index, size), index)
        if checked:
            self._context.fall_back_unless(builder.icmp_unsigned("<", index, size))
        return index
