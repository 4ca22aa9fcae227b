"""Every op, each defined once with its type rule, reference kernel and effects."""

from autograph_runtime.ops.basic import box, constant, convert, identical, unbox, undefined
from autograph_runtime.ops.control import cond, for_, raise_, try_, while_
from autograph_runtime.ops.creation import arange, concatenate, empty, full, stack
from autograph_runtime.ops.host import Reach, call
from autograph_runtime.ops.indexing import Slice, assign, gather, load, scatter, store, view
from autograph_runtime.ops.lists import (
    list_append,
    list_get,
    list_insert,
    list_length,
    list_new,
    list_pop,
    list_set,
    list_stack,
)
from autograph_runtime.ops.long_tail import Library, library
from autograph_runtime.ops.numbers import NUMBER_OPS, NumberOp
from autograph_runtime.ops.products import matmul
from autograph_runtime.ops.random import draw
from autograph_runtime.ops.reductions import accumulate, argmax, argmin, reduce
from autograph_runtime.ops.shapes import broadcast_to, reshape, roll, size, transpose
from autograph_runtime.ops.ufuncs import Elementwise, astype, elementwise, imag, real, where

__all__ = [
    "NUMBER_OPS",
    "Elementwise",
    "Library",
    "NumberOp",
    "Reach",
    "Slice",
    "accumulate",
    "arange",
    "argmax",
    "argmin",
    "assign",
    "astype",
    "box",
    "broadcast_to",
    "call",
    "concatenate",
    "cond",
    "constant",
    "convert",
    "draw",
    "elementwise",
    "empty",
    "for_",
    "full",
    "gather",
    "identical",
    "imag",
    "library",
    "list_append",
    "list_get",
    "list_insert",
    "list_length",
    "list_new",
    "list_pop",
    "list_set",
    "list_stack",
    "load",
    "matmul",
    "raise_",
    "real",
    "reduce",
    "reshape",
    "roll",
    "scatter",
    "size",
    "stack",
    "store",
    "transpose",
    "try_",
    "unbox",
    "undefined",
    "view",
    "where",
    "while_",
]
