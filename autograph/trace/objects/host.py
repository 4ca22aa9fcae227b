"""Calls that Python makes on every run, and what they may do to the objects that they reach.

Whatever such a call can reach is from then on *volatile*: it is read at run time, as an opaque
object. If the call can run the user's code, other outside values are read again too, and checked.
"""

import gc
import inspect
import time
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.trace.core.context import note, position, site, trace
from autograph.trace.core.emit import emit
from autograph.trace.core.kinds import is_local_function, is_users_class, is_users_function
from autograph.trace.core.values import Choice, Staged, Symbolic, is_opaque, is_plain
from autograph.trace.objects import closures
from autograph.trace.objects.export import Exporter
from autograph.trace.objects.heap import Snapshot, birth_of, make_at_run_time
from autograph.trace.objects.outside import Place
from autograph.wrappers import Inlined, Wrapper
from autograph_runtime import ops
from autograph_runtime.graph.template import Construct, Operand, leaves
from autograph_runtime.graph.types import OBJECT, ObjectType, Type
from autograph_runtime.ops import Reach
from autograph_runtime.ops.host_functions import identity

TEXT = ObjectType(str)
_THREADING = ("_thread", "threading", "queue", "_queue", "concurrent", "multiprocessing")
_LEAVES = (types.ModuleType, types.CodeType, types.FrameType, np.ndarray, type)


def host_call(
    callee: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    reach: Reach = Reach.ANYTHING,
    keeps: bool = True,
    result: Type = OBJECT,
) -> Staged:
    """Stage a call. Unless it `keeps` its arguments, it may be given copies of containers."""
    kwargs = kwargs or {}
    if _lets_threads_run(callee, args):
        trace().user_code_ran = True
    if reach is Reach.ANYTHING:
        expose([callee, *args, *kwargs.values()])
    elif not keeps:
        expose(filter(_writes_when_shown, leaves(tuple(args))))
    exporter = Exporter(kept=keeps)
    arguments = tuple(map(exporter.template, args))
    keywords = {key: exporter.template(value) for key, value in kwargs.items()}
    function = exporter.template(callee)
    if not callable(function) and type(function) is not Operand:
        function, arguments = _apply, (function, *arguments)
    if site() in trace().decisions.lends_closures and _can_lend(callee, args, kwargs):
        trace().lent_at.add(site())
        function, arguments = closures.lend, (position(), function, *arguments)
    if reach is not Reach.RESULT and trace().handling:
        handled = Exporter.template(exporter, trace().handling[-1])
        function, arguments = while_handling, (handled, function, *arguments)
    operands = exporter.operands
    if reach is Reach.RESULT and any(
        v.type != TEXT and isinstance(v.type, ObjectType) for v in operands
    ):
        reach = Reach.OUTPUT  # An object's state can change between two such calls.
    note("calls Python on every run")
    staged: Staged = emit(
        ops.call,
        *operands,
        function=function,
        args=arguments,
        kwargs=keywords,
        type=result,
        reach=reach,
    )
    return staged


def _lets_threads_run(callee: Any, args: Sequence[Any]) -> bool:
    """Whether this is where a program waits for other threads, and so must see their writes."""
    classes = [getattr(arg.type, "cls", None) for arg in args[:1] if isinstance(arg, Staged)]
    modules = [getattr(each, "__module__", None) or "" for each in (callee, *classes)]
    return callee is time.sleep or any(name.partition(".")[0] in _THREADING for name in modules)


def _can_lend(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """A generator outlives its call, and a store is there to keep what it is given."""
    if inspect.isgeneratorfunction(callee) or getattr(callee, "__name__", "").endswith(
        ("setitem", "setattr")
    ):
        return False
    return any(map(is_local_function, (callee, *args, *kwargs.values())))


def host_query(callee: Any, *args: Any, result: Type = OBJECT) -> Staged:
    """Stage a call that only looks at its arguments, and returns none of their containers."""
    return host_call(callee, args, reach=Reach.RESULT, keeps=False, result=result)


def reach_of(cls: type | None) -> Reach:
    """What a method of a run-time object of this class can touch."""
    harmless = cls is not None and cls.__module__ in ("builtins", "collections", "logging", "_io")
    return Reach.OUTPUT if harmless and not hasattr(cls, "__next__") else Reach.ANYTHING


def host_operator(function: Any, cls: type | None, *operands: Any) -> Staged:
    """Stage an operator whose first operand is of the class `cls`, if that is known."""
    if cls is None and function.__name__.startswith(("i", "set", "del")):
        trace().user_code_ran = True  # The object may be one that the trace knows by another path.
    changes_local = birth_of(operands[0]) is not None and function.__name__.startswith("i")
    if reach_of(cls) is Reach.ANYTHING or changes_local:
        return host_call(function, operands)
    mark_reachable(operands)
    return host_call(function, operands, reach=Reach.OUTPUT)


def as_object(value: Any) -> Staged:
    """The value as one run-time object, which later host calls may reach into."""
    if is_opaque(value):
        opaque: Staged = value
        return opaque
    mark_reachable([value])
    exporter = Exporter(kept=True)
    template = exporter.template(value)
    if type(template) is Operand or (is_plain(value) and type(template) is not Construct):
        boxed: Staged = emit(ops.box, *(exporter.operands or [value]))
        return boxed
    cls = type(value) if type(value) in (list, dict, set, tuple) else None
    staged: Staged = emit(
        ops.call,
        *exporter.operands,
        function=identity,
        args=(template,),
        kwargs={},
        type=ObjectType(cls),
        reach=Reach.OUTPUT,
    )
    return staged


def _apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def while_handling(error: BaseException, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Lets `logging.exception` and the like see the exception of the user's `except` block."""
    traceback, context = error.__traceback__, error.__context__
    try:
        raise error
    except BaseException:
        error.__traceback__, error.__context__ = traceback, context
        return function(*args, **kwargs)


def expose(values: Iterable[Any]) -> None:
    """A host call may change whatever these values lead to."""
    for reached in _reachable(values):
        birth = birth_of(reached)
        if birth is not None:
            make_at_run_time(birth)
        if _can_run_users_code(reached):
            trace().user_code_ran = True


def notice_users_code(values: Iterable[Any]) -> None:
    """A host call changes none of these values itself, but may run the user's code in them."""
    state = trace()
    volatile = dict(state.volatile)
    reached = list(_reachable(values))
    if not any(map(_can_run_users_code, reached)):
        state.volatile = volatile
        return
    expose(
        method
        for each in reached
        if is_users_class(type(each))
        for method in vars(type(each)).values()
    )
    state.user_code_ran = True


def _writes_when_shown(value: Any) -> bool:
    """Whether the user's `__str__` or its kin assigns to anything but its own variables."""
    methods = (getattr(type(value), name, None) for name in ("__str__", "__repr__", "__format__"))
    stores = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF", "STORE_SUBSCR")
    return any(
        is_users_function(each) and closures.names_stored(each.__code__, *stores)
        for each in methods
        if each
    )


def mark_reachable(values: Iterable[Any]) -> None:
    """These values become opaque ones, through which the outside objects in them can change."""
    for reached in _reachable(values):
        if (birth := birth_of(reached)) is not None:
            birth.given_away = True


def _can_run_users_code(value: Any) -> bool:
    if isinstance(value, types.GeneratorType) or is_users_function(value):
        return True
    return not isinstance(value, Symbolic) and is_users_class(
        value if isinstance(value, type) else type(value)
    )


def _reachable(values: Iterable[Any]) -> Iterable[Any]:
    """Marks as volatile, and yields, all that can be reached from the values."""
    state = trace()
    examples = {entry.value: entry.example for entry in state.guards.inputs}
    written: dict[int, list[Place]] = {}
    for place in state.journal.locations.values():
        if isinstance(place, Place) and place.written:
            written.setdefault(id(place.holder), []).append(place)
    pending, seen = list(values), {}
    while pending:
        value = pending.pop()
        if id(value) in seen or type(value) in (int, float, str, bool, type(None)):
            continue
        seen[id(value)] = value
        yield value
        if isinstance(value, Staged):
            pending.append(examples.get(value.value))
        elif isinstance(value, Choice):
            pending += value.options.values()
        elif isinstance(value, Symbolic):
            pending += (value.recipe() or ())[1:]
        elif isinstance(value, types.FunctionType):
            pending += _used_by(value)
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            pending += gc.get_referents(value)  # Each lookup makes a new one, which has no state.
        elif isinstance(value, Wrapper):
            pending += value.parts().values()
        elif isinstance(value, Inlined):
            pending.append(value.python_function)
        elif birth_of(value):
            held = Snapshot.of(value)
            pending += held.keys + held.items
        elif not isinstance(value, _LEAVES):
            if not isinstance(value, tuple | slice | BaseException):
                state.volatile.setdefault(id(value), value)
            pending += _held_by(value)
            pending += (place.get() for place in written.get(id(value), ()))


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, types.GeneratorType):
        frame = value.gi_frame
        return list(frame.f_locals.values()) if frame else []
    # An instance keeps its attributes inline until something asks for its dictionary.
    attributes = [vars(value)] if type(value).__dictoffset__ and is_users_class(type(value)) else []
    return attributes or gc.get_referents(value)


def _used_by(function: types.FunctionType) -> list[Any]:
    """What the user's function names directly. The variables that it assigns become volatile."""
    if is_local_function(function):
        code, free = closures.as_written(function)
    elif is_users_function(function):
        code = function.__code__
        free = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    else:
        return [function.__wrapped__] if hasattr(function, "__wrapped__") else []
    volatile, scope = trace().volatile, function.__globals__
    for name in closures.names_stored(code, "STORE_GLOBAL", "DELETE_GLOBAL"):
        volatile[id(scope), name] = scope
    rebound = closures.names_stored(code, "STORE_DEREF", "DELETE_DEREF")
    used = [function.__defaults__, *(function.__kwdefaults__ or {}).values()]
    for name, held in free.items():
        if isinstance(held, types.CellType) and name not in rebound:
            used += gc.get_referents(held)
        else:
            used.append(held)
    names = closures.names_stored(code, "LOAD_GLOBAL")
    return used + [scope[name] for name in sorted(names) if name in scope]
