"""The places where native code hands values to Python and gets values back.

Generated code names a site by its number alone. A table, bound when the code is loaded, tells the
support library what to call and how each record is laid out. Site 0 is the graph's own boundary.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import Any, NoReturn, cast

import numpy as np

from autograph_runtime.backends.native import records
from autograph_runtime.backends.native.callees import checked_as, kernel_of
from autograph_runtime.backends.native.support import abi
from autograph_runtime.backends.native.support.abi import Form, Trait
from autograph_runtime.backends.native.values import is_wide_integer
from autograph_runtime.errors import IntegerTooWide, StagingError
from autograph_runtime.graph.nodes import Kernel, Node, Position
from autograph_runtime.graph.types import Kind, ListType, ObjectType, TensorType, Type, type_of
from autograph_runtime.ops.basic import checked
from autograph_runtime.tracebacks import locate, user_traceback

_NUMBER_FORMS = {"b": Form.BOOL, "i": Form.INT, "f": Form.FLOAT, "c": Form.COMPLEX}
_NO_CLASS = 1
_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
_new_frame = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object, ctypes.c_void_p
)(("PyFrame_New", ctypes.pythonapi))

IMPOSSIBLE = ObjectType(type("Impossible", (), {}))
"""The declared result of a kernel that must raise. Whatever it gives instead is refused."""
THROW: Kernel = cast(Kernel, None)
"""Stands for a kernel that raises its operand. The support library does so itself."""


@dataclass(eq=False)
class Site:
    """Calling it calls the node's kernel, which is made at first use since most never run."""

    node: Node

    @functools.cached_property
    def kernel(self) -> Kernel:
        return kernel_of(self.node)

    def __call__(self, *operands: Any) -> Any:
        return self.kernel(*operands)

    def locate(self, error: BaseException) -> None:
        locate(error, self.node.position)

    def reusable_traceback(self) -> TracebackType | None:
        """What `locate` gives an error that has no frames yet. It keeps no caller alive."""
        return _detached(user_traceback(self.node.position))

    def refuse(self, result: Any) -> NoReturn:
        """Called with a kernel's result that native code cannot hold."""
        results = list(result) if len(self.node.outputs) > 1 else [result]
        if any(map(is_wide_integer, results)):
            refuse_wide_integer(self.node.position)
        if what := checked_as(self.node):
            for item, output in zip(results, self.node.outputs, strict=True):
                checked(item, output.type, what, self.node)
        found = ", ".join(str(type_of(item)) for item in results)
        needed = ", ".join(str(output.type) for output in self.node.outputs)
        raise StagingError.at(
            self.node.position.filename,
            self.node.position.line,
            f"`{self.node.op.name}` gave {found}, which native code cannot hold as {needed}.",
            'Pass it an aligned copy of its data, or use backend="numpy".',
        )


def _detached(entry: TracebackType | None) -> TracebackType | None:
    if entry is None:
        return None
    frame = _new_frame(_thread_state(), entry.tb_frame.f_code, {}, None)
    return TracebackType(_detached(entry.tb_next), frame, entry.tb_lasti, entry.tb_lineno)


def _is_scalar_of(dtype: np.dtype[Any], value: object) -> bool:
    """The class does not tell a datetime's unit, and two integer classes may share a dtype."""
    if not isinstance(value, np.generic) or type(value) is not value.dtype.type:
        return False
    return bool(value.dtype.kind == dtype.kind if dtype.kind in "SU" else value.dtype == dtype)


def refuse_wide_integer(position: Position) -> NoReturn:
    raise IntegerTooWide.at(
        position.filename,
        position.line,
        "a Python int here does not fit in the 64 bits that native code has for it.",
        'Keep it smaller, use np.uint64 or float for it, or use backend="numpy".',
    )


class SiteTable:
    """Owns every table and object whose address the machine code is given."""

    def __init__(self, has_native_form: Callable[[ListType], bool]) -> None:
        self._has_native_form = has_native_form
        self._sites: list[int] = []
        self._layouts: dict[tuple[Type, Trait], int] = {}
        self._kept: list[object] = []

    def keep(self, value: object) -> int:
        """The address of a Python object."""
        self._kept.append(value)
        return id(value)

    def keep_words(self, words: list[int]) -> int:
        """The address of a new table."""
        table = abi.table(words)
        self._kept.append(table)
        return abi.address_of(table)

    def add(
        self,
        site: Site | None,
        kernel: Kernel | None,
        sent: Sequence[int],
        received: Sequence[int],
        frames: TracebackType | None = None,
    ) -> int:
        """The number of a new site, given the addresses of its layouts."""
        objects = map(self.keep, (kernel, site, frames))
        words = [*objects, len(sent), len(received), *sent, *received]
        self._sites.append(self.keep_words(words))
        return len(self._sites) - 1

    def finish(self) -> int:
        return self.keep_words(self._sites)

    def constant_layout(self, value: object) -> int:
        return self._layout({"form": Form.CONSTANT, "class": self.keep(value)})

    def layout(self, type_: Type, traits: Trait) -> int:
        key = (type_, traits)
        # Equal dtypes, such as long and long long, can still box differently, but either will do.
        if key not in self._layouts:
            self._layouts[key] = self._new_layout(type_, traits)
        return self._layouts[key]

    def _new_layout(self, type_: Type, traits: Trait) -> int:
        fields: dict[str, int] = {"words": records.word_count(type_), "traits": Trait.IDENTITY}
        if isinstance(type_, ObjectType):
            return self._layout(fields | {"class": self.keep(type_.cls) if type_.cls else 0})
        if isinstance(type_, ListType):
            if not self._has_native_form(type_):
                return self._layout(fields | {"class": id(list)})
            # A list may change, so only a finished graph lets it remember its object.
            inner = traits if isinstance(type_.element, ListType) else Trait.IDENTITY
            element = self.layout(type_.element, inner)
            return self._layout(fields | {"form": Form.LIST, "element": element, "traits": traits})
        fields["class"] = self.keep(type_.python_type)
        fields["dtype"] = self.keep(type_.dtype)
        fields["itemsize"] = type_.dtype.itemsize
        if type_.is_array:
            return self._array_layout(type_, fields, traits)
        if type_.kind is Kind.NUMBER:
            return self._layout(fields | {"form": _NUMBER_FORMS[type_.dtype.kind]})
        fields["test"] = self.keep(functools.partial(_is_scalar_of, type_.dtype))
        if records.is_inline(type_):
            return self._layout(fields | {"form": Form.SCALAR})
        return self._layout(fields if type_.dtype.kind in "fc" else fields | {"class": _NO_CLASS})

    def _array_layout(self, type_: TensorType, fields: dict[str, int], traits: Trait) -> int:
        if type_.order is None or type_.contiguous:
            traits &= ~Trait.ORDERED
        if type_.contiguous:
            traits |= Trait.CONTIGUOUS
        if type_.writeable:
            traits |= Trait.WRITEABLE
        sizes = [-1 if size is None else size for size in type_.shape]
        order = type_.order or range(type_.ndim)
        fields |= {"form": Form.ARRAY, "ndim": type_.ndim, "traits": traits}
        return self._layout(fields, [*sizes, *reversed(order)])

    def _layout(self, fields: dict[str, int], axes: Sequence[int] = ()) -> int:
        return self.keep_words([*(int(fields.get(name, 0)) for name in abi.LAYOUT[:-1]), *axes])
