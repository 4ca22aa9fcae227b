"""Describes a traced value as a template, from which each run makes the real one."""

import copy
import types
from typing import Any

from autograph.trace.core import prelude
from autograph.trace.core.context import refuse, trace
from autograph.trace.core.emit import may_change
from autograph.trace.core.kinds import is_local_function, is_users_class, make_instance
from autograph.trace.core.values import (
    Choice,
    Lost,
    Staged,
    StagedList,
    Symbolic,
)
from autograph.trace.objects import closures, outside
from autograph.trace.objects.heap import (
    Snapshot,
    birth_of,
    make_at_run_time,
    make_stand_in_real,
    note_copy,
)
from autograph.wrappers import Wrapper
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.template import Construct, Operand, Rows, Select


class Exporter:
    def __init__(self, *, kept: bool) -> None:
        self.kept = kept
        """Whether the objects made may outlive the node, so that their identity matters."""
        self._places: dict[Value, int] = {}
        self._open: set[int] = set()

    @property
    def operands(self) -> list[Value]:
        return list(self._places)

    def operand(self, value: Value) -> Operand:
        return Operand(self._places.setdefault(value, len(self._places)))

    def template(self, value: Any) -> Any:
        if isinstance(value, Staged):
            return self.operand(value.value)
        if isinstance(value, Choice):
            options = (
                self.template(value.options.get(tag)) for tag in range(max(value.options) + 1)
            )
            return Select(self.operand(value.tag), tuple(options))
        if isinstance(value, tuple) and (type(value) is tuple or hasattr(value, "_fields")):
            require_outside_class(type(value))
            return tuple.__new__(type(value), map(self.template, value))
        if type(value) is slice:
            return slice(*self.template((value.start, value.stop, value.step)))
        if isinstance(value, Symbolic) and (recipe := value.recipe()):
            return Construct(recipe[0], self.template(recipe[1:]))
        if outside.source_of(value) and not isinstance(value, type):
            return self.operand(outside.as_input(value))
        if birth_of(value) or is_local_function(value):
            return self._made_here(value)
        return self._other(value)

    def _other(self, value: Any) -> Any:
        if isinstance(value, Wrapper):
            parts = {name: self.template(item) for name, item in value.parts().items()}
            return Construct(_with_parts, (_with_parts(value, dict.fromkeys(parts)), parts))
        if isinstance(value, BaseException):
            return Construct(copy_exception, (copy_exception(value),))
        if isinstance(value, Lost):
            refuse_lost(value)
        if isinstance(value, Symbolic) or hasattr(type(value), "__next__"):
            refuse(
                "an iterator or other helper object made in traced code cannot leave it.",
                "Turn it into a list or an array first.",
            )
        if isinstance(value, type):
            require_outside_class(value)
        return value

    def _made_here(self, value: Any) -> Any:
        birth = birth_of(value)
        if isinstance(value, prelude.StandIn) and not isinstance(value, prelude.Dict):
            make_stand_in_real(value)
        if id(value) in self._open:
            if birth is not None:
                make_at_run_time(birth)
            refuse(
                f"`{value.__name__}` refers to itself and leaves the traced code.",
                "Define it outside the decorated function.",
            )
        if birth is not None and self.kept:
            note_copy(birth)
        self._open.add(id(value))
        template = self._function(value) if birth is None else self._object(value)
        self._open.remove(id(value))
        return template

    def _object(self, value: Any) -> Any:
        if isinstance(value, StagedList):
            may_change(value.columns)
            columns = tuple(map(self.operand, value.columns))
            return columns[0] if value.template == Operand(0) else Rows(columns, value.template)
        if isinstance(value, prelude.Dict):
            fields = vars(value)
            zipped = Construct(zip, self.template((fields["_keys"], fields["_values"])))
            factory = [self.template(fields["_factory"])] if "_factory" in fields else []
            return Construct(value.real, (*factory, zipped))
        held = Snapshot.of(value)
        keys, items = self.template(held.keys), self.template(held.items)
        if held.cls is list:
            return list(items)
        if held.cls is set:
            return Construct(set, (keys,))
        pairs = list(zip(keys, items, strict=True))
        if held.cls is dict:
            return dict(pairs) if keys == held.keys else Construct(dict, (pairs,))
        require_outside_class(held.cls)
        return Construct(make_instance, (held.cls, dict(pairs)))

    def _function(self, local: types.FunctionType) -> Construct:
        code, free = closures.as_written(local)
        module = types.SimpleNamespace(globals=local.__globals__)
        keywords = {key: self.template(item) for key, item in (local.__kwdefaults__ or {}).items()}
        labels = {name: getattr(local, name) for name in ("__name__", "__qualname__", "__doc__")}
        held = self.template((tuple(free.values()), local.__defaults__))
        return Construct(closures.make_function, (code, module, *held, keywords, labels))


def copy_exception(error: BaseException) -> BaseException:
    """Not `copy.copy`, which obeys `copyreg`: after Dask's entries there, copies share a dict."""
    recipe: Any = error.__reduce__()
    twin: BaseException = recipe[0](*recipe[1])
    if len(recipe) > 2:
        twin.__setstate__(recipe[2])
    if hasattr(error, "__notes__"):
        twin.__notes__ = list(error.__notes__)
    return twin


def _with_parts(wrapper: Wrapper, parts: dict[str, Any]) -> Wrapper:
    wrapper = copy.copy(wrapper)
    vars(wrapper).update(parts)
    return wrapper


def is_local_class(cls: type) -> bool:
    return (
        "<locals>" in cls.__qualname__ and cls not in trace().guards.classes and is_users_class(cls)
    )


def require_outside_class(cls: type) -> None:
    if is_local_class(cls):
        refuse(
            f"the class `{cls.__name__}` exists only while tracing, but is needed at run time.",
            "Define it outside the decorated function.",
        )


def refuse_lost(value: Lost) -> None:
    refuse(
        f"{value.what} made under a staged branch or loop is used after it.",
        "Turn it into a list or an array there, or make it beforehand.",
    )
