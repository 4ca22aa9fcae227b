"""Where observed code meets the tracer: the stager of its control flow, and its observer."""

import builtins as python_builtins
import importlib
import importlib.util
import inspect
import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, cast

from autograph.operators.stager import Expansion, Handler
from autograph.trace.control import exceptions, loops
from autograph.trace.control.branches import Thunk, branch, distribute, if_unbound, nothing
from autograph.trace.core.concretize import concrete
from autograph.trace.core.context import fail, invoke, note, refuse, site, trace
from autograph.trace.core.emit import natively
from autograph.trace.core.journal import Cell
from autograph.trace.core.values import UNBOUND, Choice, Lost, Staged
from autograph.trace.models import builtins, consumers
from autograph.trace.objects import closures, outside, state
from autograph.trace.objects.export import refuse_lost
from autograph.trace.objects.heap import require_up_to_date
from autograph.trace.python import (
    attributes,
    calls,
    iteration,
    lists,
    mappings,
    operations,
    subscripts,
    unpacking,
)
from autograph.trace.python.operations import truth
from autograph_runtime.ops.host_functions import joined


class Stager:
    def if_stmt(self, test: Any, body: Thunk, orelse: Thunk | None) -> None:
        self.if_exp(test, body, orelse or nothing)

    def if_exp(self, test: Any, body: Thunk, orelse: Thunk) -> Any:
        decided = truth(test)
        if not isinstance(decided, Staged):
            note("branch decided while tracing")
        return branch(decided, body, orelse)

    def and_(self, left: Any, right: Thunk) -> Any:
        return distribute(lambda option: branch(truth(option), right, lambda: option), left)

    def or_(self, left: Any, right: Thunk) -> Any:
        return distribute(lambda option: branch(truth(option), lambda: option, right), left)

    def not_(self, operand: Any) -> Any:
        return operations.negation(operand)

    def while_stmt(self, test: Thunk, body: Thunk, until: Thunk | None) -> None:
        loops.conditional(lambda: truth(test()), body, until)

    def for_stmt(self, iterable: Any, body: Callable[[Any], None], until: Thunk | None) -> None:
        iteration.for_each(iterable, body, until)

    def try_stmt(
        self,
        body: Thunk,
        handlers: Sequence[Handler],
        orelse: Thunk | None,
        finalbody: Thunk | None,
    ) -> None:
        exceptions.try_statement(body, handlers, orelse, finalbody)

    def with_stmt(self, manager: Any, body: Callable[[Any], None]) -> None:
        distribute(lambda option: exceptions.with_statement(option, body), manager)

    def comprehension(
        self, kind: Literal["list", "set", "dict", "generator"], iterable: Any, expand: Expansion
    ) -> Any:
        return consumers.comprehension(kind, iterable, expand)

    def unpack(self, value: Any, pattern: Any) -> Any:
        return unpacking.unpack(value, pattern)

    def call(self, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if len(args) == 1 and isinstance(args[0], unpacking.Arguments):
            return args[0].pass_to(callee, kwargs)
        return calls.call(callee, args, kwargs)


class _Access:
    """`T.at(holder)`. Attribute and item syntax on it reach the holder through the tracer."""

    __slots__ = ("holder",)

    def __init__(self, holder: Any) -> None:
        object.__setattr__(self, "holder", holder)

    def __getattribute__(self, name: str) -> Any:
        return attributes.get(_holder(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes.put(_holder(self), name, value)

    def __delattr__(self, name: str) -> None:
        attributes.put(_holder(self), name, UNBOUND)

    def __getitem__(self, key: Any) -> Any:
        return subscripts.get_item(_holder(self), key)

    def __setitem__(self, key: Any, value: Any) -> None:
        subscripts.set_item(_holder(self), key, value)

    def __delitem__(self, key: Any) -> None:
        subscripts.delete_item(_holder(self), key)


def _holder(access: _Access) -> Any:
    return object.__getattribute__(access, "holder")


class _Updating(_Access):
    """`T.updating(holder)`, whose loads await an in-place operator."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        return _Target(attributes.get(_holder(self), name))

    def __getitem__(self, key: Any) -> Any:
        return _Target(subscripts.get_item(_holder(self), key))

    def __setitem__(self, key: Any, value: Any) -> None:
        subscripts.set_item(_holder(self), key, value)


class _Target:
    def __init__(self, value: Any) -> None:
        self.value = value


def _in_place(name: str) -> Callable[[_Target, Any], Any]:
    return lambda target, operand: operations.operate(name, target.value, operand)


_IN_PLACE = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor"
for _name in _IN_PLACE.split():
    setattr(_Target, f"__i{_name}__", _in_place(f"i{_name}"))


class _Outer:
    """The globals, builtins and free variables of an outside function."""

    def __init__(self, function: types.FunctionType) -> None:
        self.function = function

    def _place(self, name: str) -> outside.Place:
        if name in self.function.__code__.co_freevars:
            return outside.place(closures.outside_cell(self.function, name), "cell_contents", name)
        return outside.place(
            outside.register_fixed(self.function.__globals__, "globals()"), name, name
        )

    def __getitem__(self, name: str) -> Any:
        def builtin() -> Any:
            if name in self.function.__code__.co_freevars:
                fail(
                    NameError(
                        f"cannot access free variable '{name}' where it is not associated with a"
                        " value in enclosing scope"
                    )
                )
            scope = outside.register_fixed(vars(python_builtins), "builtins")
            found = outside.place(scope, name, name).get()
            return if_unbound(found, lambda: fail(NameError(f"name '{name}' is not defined")))

        return if_unbound(state.read(self._place(name)), builtin)

    def __setitem__(self, name: str, value: Any) -> None:
        state.write(self._place(name), value)

    def __delitem__(self, name: str) -> None:
        self[name]
        state.write(self._place(name), UNBOUND)


class _Spread:
    """`**mapping`, where only the run knows the keys. A dict display can take it; a call cannot."""

    def __init__(self, mapping: Any) -> None:
        self.mapping = mapping

    def items(self) -> list[tuple[Any, Any]]:
        return [(_Spread, self.mapping)]

    def keys(self) -> None:
        refuse("`**` needs a dict whose keys are known while tracing.", "Pass the items by name.")


class Observer:
    """See `autograph.convert.observer.Observer`."""

    def __init__(self, function: types.FunctionType) -> None:
        self.outer = _Outer(function)
        self._package = function.__globals__.get("__package__")

    at = _Access
    updating = _Updating

    def operate(self, name: str, *operands: Any) -> Any:
        return operations.operate(name, *operands)

    def enter(self) -> None:
        code = sys._getframe(1).f_code
        trace().entered[id(code)] = code

    def own(self, names: Callable[[], Any]) -> None:
        journal, where = trace().journal, site()
        for name, cell in zip(names.__code__.co_freevars, names.__closure__ or (), strict=True):
            journal.add(id(cell), Cell(cell, name, where, journal.tick()))

    def watch(self, names: Callable[[], Any]) -> None:
        journal = trace().journal
        for cell in names.__closure__ or ():
            journal.touch(journal.locations[id(cell)])

    def read(self, value: Any, name: str) -> Any:
        if isinstance(value, Staged):
            value.value.name = value.value.name or name
        elif isinstance(value, Lost):
            refuse_lost(value)
        elif not isinstance(value, Choice):
            require_up_to_date(value)
        else:
            message = (
                f"cannot access local variable '{name}' where it is not associated with a value"
            )
            return if_unbound(value, lambda: fail(UnboundLocalError(message)))
        return value

    def new(self, container: Any) -> Any:
        return lists.born(container) if type(container) in (list, dict, set) else container

    def extended(self, items: Any, more: Any) -> Any:
        distribute(lambda option: unpacking.extend(items, option), more)
        return items

    def arguments(self, iterable: Any) -> Iterable[Any]:
        return [unpacking.Arguments(iterable)]

    def new_dict(self, *pairs: tuple[Any, Any]) -> Any:
        made = lists.born({})
        for key, value in pairs:
            if key is _Spread:
                invoke(dict.update, made, value)
            else:
                subscripts.set_item(made, key, value)
        return made

    def new_set(self, *items: Any) -> Any:
        return invoke(set, items)

    def unpack(self, value: Any, pattern: Any) -> Any:
        return unpacking.unpack(value, pattern)

    def iterate(self, iterable: Any) -> Iterable[Any]:
        source = concrete(iterable, "what to iterate") if isinstance(iterable, Choice) else iterable
        in_generator = sys._getframe(1).f_code.co_flags & inspect.CO_GENERATOR
        if in_generator and isinstance(source, iteration.Stream):
            source = iteration.resumable(source, "spread")
        return iteration.python_iterator(source)

    def keywords(self, mapping: Any) -> Mapping[Any, Any]:
        keys = mappings.keys(mapping) if isinstance(mapping, dict) else None
        if keys is None:
            return cast(Mapping[Any, Any], _Spread(mapping))
        return {key: mappings.get(mapping, key) for key in keys}

    def truth(self, test: Any) -> bool:
        return bool(concrete(truth(test), "the outcome of this test"))

    def formatted(self, value: Any, conversion: str | None, spec: Any) -> Any:
        if conversion is not None:
            value = builtins.text({"r": repr, "s": str, "a": ascii}[conversion], value)
        return builtins.text(format, value, spec)

    def text(self, *parts: Any) -> Any:
        return parts[0] if len(parts) == 1 else builtins.text(joined, *parts)

    def raising(self, exception: Any, *cause: Any) -> BaseException:
        raised: BaseException = exceptions.raising(exception, *cause)
        return raised

    def reraising(self) -> None:
        exceptions.reraising()

    def imported(self, module: str, level: int, name: str) -> Any:
        absolute = natively(importlib.util.resolve_name, "." * level + module, self._package)
        found = natively(__import__, absolute, fromlist=[name])
        message = f"cannot import name '{name}' from '{absolute}'"
        return if_unbound(attributes.look_up(found, name), lambda: fail(ImportError(message)))

    def unstaged(self, construct: str) -> AbstractContextManager[None]:
        return exceptions.left_as_python(construct)
