"""Lists. The forward sweep does to a list's shadow all that it does to the list; this undoes it.

A shadow list holds the cotangents of scalars, and the buffers of arrays and lists. An array that
never changes gets a buffer of its own for each place that it takes in a list.
"""

from typing import Any

from autograph_runtime import ops
from autograph_runtime.graph.types import INT
from autograph_runtime.passes.differentiate.forward import zeros_like
from autograph_runtime.passes.differentiate.idioms import repeat
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import rule
from autograph_runtime.passes.differentiate.storage import is_array, is_list
from autograph_runtime.passes.differentiate.terms import Term, clip, where

_SCALARS = "items = [s]\nfor x in v:\n    items.append(items[-1] * x)\n"
_ARRAYS = "items = [w]\nfor row in a:\n    items.append(items[-1] * row)\n"


def _examples(statement: str) -> list[str]:
    return [f"{loop}{statement}; np.array(items)" for loop in (_SCALARS, _ARRAYS)]


def length(items: Term) -> Term:
    return items.emit(ops.list_length, items)


def add_to_item(shadows: Term, index: Term, cotangent: Term) -> None:
    held = shadows.emit(ops.list_get, shadows, index)
    if held.type.is_array:
        held.add_at(..., cotangent.cast(held.dtype))
    else:
        shadows.perform(ops.list_set, shadows, index, held + cotangent.cast(held.dtype))


def _mirror(items: Primal, item: Primal) -> None:
    """Make the forward sweep repeat the step on the shadow list."""
    forward, step = items.scope.sweep.forward, items.step
    operands = [forward.shadow(items.source), *step.inputs[1:-1]]
    operands.append(forward.item_shadow(step, item.source))
    with forward.after(step):
        items.perform(step.op, *operands)


def _give_back(item: Primal, held: Term) -> None:
    item.receive_nothing()
    if not item.scope.sweep.storage.is_mutable(item.source):
        item.receive(lambda: held)


def _is_scalar(item: Primal) -> bool:
    return not is_array(item.source) and not is_list(item.source)


@rule("list_new", *_examples("pass"))
def _new(g: Any, out: Primal, *items: Primal, **_: Any) -> None:
    for place, item in enumerate(items):
        _give_back(item, out.emit(ops.list_get, out.buffer(), place))


@rule("list_append", *_examples("pass"))
def _append(g: Any, out: Any, items: Primal, item: Primal) -> None:
    _mirror(items, item)
    _give_back(item, items.emit(ops.list_pop, items.buffer(), -1))


@rule("list_insert", *_examples("items.insert(-2, items[0] * t); items.insert(9, items[1])"))
def _insert(g: Any, out: Any, items: Primal, index: Primal, item: Primal) -> None:
    _mirror(items, item)
    shadows = items.buffer()
    last = length(shadows) - 1
    place = clip(where(index < 0, index + last, index), 0, last)
    _give_back(item, items.emit(ops.list_pop, shadows, place.to(INT)))


@rule("list_set", *_examples("items[1] = items[1] * items[2]"))
def _set(g: Any, out: Any, items: Primal, index: Primal, item: Primal) -> None:
    _mirror(items, item)
    forward, shadows = items.scope.sweep.forward, items.buffer()
    _give_back(item, items.emit(ops.list_get, shadows, index))
    if _is_scalar(item):
        replaced = zeros_like(item)
    else:
        shadow = forward.shadow(items.source)
        with forward.before(items.step):
            old = items.emit(ops.list_get, shadow, index.source)
        replaced = items.scope.fetch(old.value)
    items.perform(ops.list_set, shadows, index, replaced)


@rule("list_get", *_examples("pass"))
def _get(g: Term | None, out: Primal, items: Primal, index: Primal) -> None:
    items.receive_nothing()
    if g is not None:
        add_to_item(items.buffer(), index, g)


@rule("list_pop", *_examples("items.append(items.pop(1) * items.pop())"))
def _pop(g: Term | None, out: Primal, items: Primal, index: Primal) -> None:
    items.scope.sweep.forward.shadow(out.source)
    shadows = items.buffer()
    held = (zeros_like(out) if g is None else g) if _is_scalar(out) else out.buffer()
    if index.source.constant == -1:
        items.perform(ops.list_append, shadows, held)
    else:
        items.perform(ops.list_insert, shadows, index % (length(shadows) + 1), held)


@rule("list_stack", *_examples("pass"))
def _stack(g: Term, out: Primal, items: Primal, **_: Any) -> None:
    shadows = items.buffer()
    repeat(g.builder, (0, g.size(0), 1), lambda place: add_to_item(shadows, place, g[place]))
