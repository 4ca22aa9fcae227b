"""The values that stand in the user's variables for what is known only at run time.

Observed code sends every operation to the tracer, so these need no operators. If one reaches
code that the tracer does not see, each way of looking at it fails loudly.
"""

import enum
import functools
import types
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from autograph.specs import ArraySpec
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import Kind, ObjectType, TensorType, Type


class Leaked(Exception):
    """Code that was not converted looked at a symbolic value."""


class Symbolic:
    __slots__ = ()

    def recipe(self) -> tuple[Any, ...] | None:
        """A function and its arguments, with which a run can make the real thing."""
        return None

    def _leak(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Leaked

    __bool__ = __len__ = __iter__ = __index__ = __float__ = __array__ = __call__ = _leak
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __str__ = __format__ = _leak


class Staged(Symbolic):
    """One value of the graph."""

    __slots__ = ("nonempty", "value")

    def __init__(self, value: Value, nonempty: bool = False) -> None:
        self.value = value
        self.nonempty = nonempty
        """For a list: it is known to have an item."""

    @property
    def type(self) -> Type:
        return self.value.type

    @property
    def tensor(self) -> TensorType:
        return self.value.tensor

    def __repr__(self) -> str:
        return f"<staged {self.type}>"


class Choice(Symbolic):
    """`options[tag]`: a value whose paths share no type, such as None or an array.

    An operation on it is traced once for each option. Options are never choices themselves.
    """

    __slots__ = ("options", "tag")

    def __init__(self, tag: Value, options: Mapping[int, Any]) -> None:
        self.tag = tag
        self.options = options


class Lost(Symbolic):
    """A value that could not leave a staged block. Only using it is refused."""

    __slots__ = ("what",)

    def __init__(self, what: str) -> None:
        self.what = what


@dataclass(eq=False, repr=False)
class StagedList(Symbolic):
    """A list whose length is known only at run time: a graph list for each slot of its items."""

    element: Any
    """The `Form` of its items, or None while it has never had any."""
    template: Any
    """How a run makes an item from one row of the columns."""
    columns: list[Value]


@dataclass(eq=False, repr=False)
class StagedRange(Symbolic):
    start: Any
    stop: Any
    step: Any

    def recipe(self) -> tuple[Any, ...]:
        return range, self.start, self.stop, self.step


@dataclass(eq=False, repr=False)
class BoundMethod(Symbolic):
    """A method that is not written in Python, or belongs to an opaque object."""

    holder: Any
    name: str

    def recipe(self) -> tuple[Any, ...]:
        return getattr, self.holder, self.name


@dataclass(eq=False, repr=False)
class Partial(Symbolic):
    """A `functools.partial`, or a Python function bound as a method."""

    function: Any
    args: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()
    is_method: bool = False

    @classmethod
    def method(cls, function: Any, instance: Any) -> "Partial":
        return cls(function, (instance,), is_method=True)

    def recipe(self) -> tuple[Any, ...]:
        if self.is_method:
            return types.MethodType, self.function, *self.args
        return _make_partial, self.function, self.args, self.keywords


def _make_partial(function: Any, args: tuple[Any, ...], keywords: Any) -> Any:
    return functools.partial(function, *args, **dict(keywords))


@dataclass(eq=False, repr=False)
class Super(Symbolic):
    cls: type
    instance: Any

    def recipe(self) -> tuple[Any, ...]:
        return super, self.cls, self.instance


class LocalIterator(Symbolic):
    """An iterator that the traced code made. It cannot leave the block that it was born in."""

    time: int
    cls: type
    """The class of the real thing."""
    is_endless = False


class Absence(enum.Enum):
    UNBOUND = "unbound"


UNBOUND = Absence.UNBOUND
"""What an unset variable, attribute or item holds."""

_ATOMS = (
    *(type(None), bool, int, float, complex, str, bytes, range, np.finfo, np.iinfo),
    *(ArraySpec, types.EllipsisType, types.NotImplementedType),
)


def is_plain(value: Any) -> bool:
    """Whether the value is immutable and wholly known, so that Python can work on it now."""
    cls = type(value)
    if cls in _ATOMS or isinstance(value, np.dtype | np.generic):
        return cls is not np.void
    if cls is slice:
        return is_plain((value.start, value.stop, value.step))
    if isinstance(value, tuple | frozenset):
        return all(map(is_plain, value))
    return isinstance(value, type | enum.Enum | types.UnionType | types.GenericAlias)


def is_tensor(value: Any) -> bool:
    return isinstance(value, Staged) and isinstance(value.type, TensorType)


def is_array(value: Any) -> bool:
    return is_tensor(value) and value.tensor.is_array


def is_number(value: Any) -> bool:
    """Whether the value is a Python number, staged or not."""
    if isinstance(value, Staged):
        return is_tensor(value) and value.tensor.kind is Kind.NUMBER
    return type(value) in (bool, int, float, complex)


def is_opaque(value: Any) -> bool:
    return isinstance(value, Staged) and isinstance(value.type, ObjectType)
