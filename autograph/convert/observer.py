"""What *observed* code reports to the tracer.

Converted code shows control flow and calls. The tracer must also see every touch of the heap, so
it runs the converted tree after one more rewrite, which routes those through an `Observer`.
Below, `T` is the observer, and the *root* is the function being converted. Functions, lambdas and
classes nested in the root are observed with it and share its observer.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

Pattern = tuple["Pattern | Literal['*'] | None", ...]
"""The form of an assignment target: `a, (b, c), *d` is `(None, (None, None), "*")`."""


class Observer(Protocol):
    @property
    def outer(self) -> Any:
        """Globals, builtins and the root's own free variables, by their mangled names.

        Every load, store and deletion of such a name becomes `T.outer["name"]`.
        """

    def at(self, holder: Any) -> Any:
        """`a.b` becomes `T.at(a).b` and `a[k]` becomes `T.at(a)[k]`, to load, store or delete."""

    def updating(self, holder: Any) -> Any:
        """`a.b += v` becomes `T.updating(a).b += v`, and likewise for items."""

    def operate(self, name: str, *operands: Any) -> Any:
        """A unary, binary, in-place or comparison operator, by its name in `operator`.

        `x += v` on a name becomes `x = T.operate("iadd", x, v)`. `a in b` is named "in_" and
        `a not in b` "not_in", with the operands in source order.
        """

    def enter(self) -> None:
        """Opens each `def`, generated bodies too."""

    def own(self, names: Callable[[], Any]) -> None:
        """Opens a function whose locals an inner one declares nonlocal: `T.own(lambda: (a, b))`.

        The lambda is never called; its closure holds the cells.
        """

    def watch(self, names: Callable[[], Any]) -> None:
        """Opens a function that declares names nonlocal, other than those in `outer`."""

    def read(self, value: Any, name: str) -> Any:
        """Wraps each load of one of the user's variables, or of a name listed in some `own`.

        It also precedes the deletion of the latter.
        """

    def new(self, container: Any) -> Any:
        """Wraps each list display and each comprehension left as Python.

        A function with `**kwargs` opens with `kwargs = T.new(kwargs)`.
        """

    def extended(self, items: Any, more: Any) -> Any:
        """`[a, *b, c]` becomes `T.extended(T.extended(T.new([a]), b), (c,))`."""

    def arguments(self, iterable: Any) -> Iterable[Any]:
        """Wraps the `a` of `f(*a)`, if that is the only positional argument."""

    def new_dict(self, *pairs: tuple[Any, Any]) -> Any:
        """A dict display. `**other` in it becomes `*T.keywords(other).items()`."""

    def new_set(self, *items: Any) -> Any:
        """A set display."""

    def unpack(self, value: Any, pattern: Pattern) -> Any:
        """Wraps the value assigned to a tuple or list target.

        Returns nested tuples of exactly that form. A starred name gets one item, its finished
        list, so the target loses its star.
        """

    def iterate(self, iterable: Any) -> Iterable[Any]:
        """Wraps whatever Python itself iterates: `*a`, `yield from`, loops left as Python."""

    def keywords(self, mapping: Any) -> Mapping[Any, Any]:
        """Wraps `**mapping`."""

    def truth(self, test: Any) -> bool:
        """Wraps whatever Python itself tests, in control flow left as Python."""

    def formatted(self, value: Any, conversion: str | None, spec: Any) -> Any:
        """One field of an f-string. `conversion` is "r", "s" or "a"; `spec` is "" if absent."""

    def text(self, *parts: Any) -> Any:
        """An f-string: literal parts and the results of `formatted`."""

    def raising(self, exception: Any, *cause: Any) -> BaseException:
        """`raise a from b` becomes `raise T.raising(a, b)`."""

    def reraising(self) -> None:
        """Precedes a bare `raise`."""

    def imported(self, module: str, level: int, name: str) -> Any:
        """`from ..m import a as b` becomes `b = T.imported("m", 2, "a")`."""

    def unstaged(self, construct: str) -> AbstractContextManager[None]:
        """Surrounds a `try` or `with` statement left as Python; `construct` is its keyword."""
