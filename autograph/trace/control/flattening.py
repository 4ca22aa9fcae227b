"""Flattens a value into the slots of its form, and rebuilds a value from slots."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from autograph.trace.control.forms import (
    Boxed,
    Either,
    Form,
    Same,
    Slot,
    children,
    describe,
    join_alike,
    put_together,
    taken_apart,
)
from autograph.trace.core.context import trace
from autograph.trace.core.emit import emit, emit_node, lift, may_change, type_in_trace, undefined
from autograph.trace.core.values import (
    Choice,
    Staged,
    StagedList,
)
from autograph.trace.objects.host import as_object
from autograph_runtime import ops
from autograph_runtime.graph import types
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import INT, OBJECT, Type


def slot_types(form: Form) -> list[Type]:
    if isinstance(form, Slot | Boxed):
        return [form.type if isinstance(form, Slot) else OBJECT]
    tag: list[Type] = [INT] if isinstance(form, Either) else []
    return tag + [type_ for child in children(form) for type_ in slot_types(child)]


def option_for(form: Either, value: Any, since: int) -> int:
    exact = describe(value, since)
    return next(
        tag for tag, option in enumerate(form.options) if join_alike(option, exact) == option
    )


def flatten(form: Form, value: Any, since: int) -> list[Value]:
    """The slots of a value that the form covers."""
    if not slot_types(form):
        return []
    if isinstance(value, Choice):
        return _per_option(
            value.tag, list(value.options.items()), lambda v: flatten(form, v, since)
        )
    if isinstance(form, Boxed):
        return [as_object(value).value]
    if isinstance(form, Slot):
        if not types.covers(form.type, type_in_trace(value)):
            value = emit(ops.convert, value, type=form.type)
        may_change([slot := lift(value)])
        return [slot]
    if isinstance(form, Either):
        chosen = option_for(form, value, since)
        slots = [lift(chosen)]
        for tag, option in enumerate(form.options):
            slots += flatten(option, value, since) if tag == chosen else placeholders(option)
        return slots
    apart = taken_apart(value)
    assert apart is not None
    pairs = zip(children(form), apart[1], strict=True)
    return [slot for child, part in pairs for slot in flatten(child, part, since)]


def placeholders(form: Form) -> list[Value]:
    return [undefined(type_) for type_ in slot_types(form)]


def has_tag(tag: Value, expected: int) -> Any:
    return emit(ops.NUMBER_OPS[operator.eq], tag, expected)


def _per_option(
    tag: Value, options: list[tuple[int, Any]], slots_of: Callable[[Any], list[Value]]
) -> list[Value]:
    if len(options) == 1:
        return slots_of(options[0][1])
    test, blocks = lift(has_tag(tag, options[0][0])), []
    for some in (options[:1], options[1:]):
        with trace().builder.nested() as block:
            block.results = _per_option(tag, some, slots_of)
        blocks.append(block)
    return emit_node(ops.cond, [test], blocks).outputs


def rebuild(form: Form, slots: Iterator[Value], name: str = "", *, copied: bool = False) -> Any:
    """The value that these slots stand for."""
    if isinstance(form, Same):
        return form.value
    if isinstance(form, Slot | Boxed):
        slot = next(slots)
        slot.name = slot.name or name
        return Staged(slot)
    if isinstance(form, Either):
        tag = next(slots)
        tag.name = tag.name or (name and f"{name}_is")
        options = [rebuild(option, slots, name, copied=copied) for option in form.options]
        return Choice(tag, dict(enumerate(options)))
    made = put_together(form, [rebuild(part, slots, name, copied=copied) for part in form.parts])
    if form.sites is not None:
        birth = trace().journal.record_birth(made, form.sites)
        birth.copied = form.copied or (copied and form.cls is not StagedList)
    return made
