"""Rules for `for` and `while`.

    %a, %b = for(0, %n, 1, %x, %y)                  %b = for(0, %n, 1, %y)
      body(%i, %p, %q):                     ->        body(%i, %q):
        yield True, %p, add(%p, %q)                     yield True, add(%x, %q)

A value that never changes is not carried. A flag that ends the loop is a constant on entry to every
trip. A loop that is known to make no trip is dropped.
"""

from collections.abc import Sequence

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Block, Node, Op, Value
from autograph_runtime.passes.flow import control_counts, makes_trips
from autograph_runtime.passes.simplify.simplifier import Rule, Simplifier, negation_of


def _loop(simplifier: Simplifier, node: Node) -> Sequence[Value]:
    (body,) = node.blocks
    input_count, param_count = control_counts(node)
    inputs = simplifier.lookup(node.inputs)
    controls, starts = inputs[:input_count], inputs[input_count:]
    if makes_trips(node.op, controls) is False:
        return starts

    new = Block([Value(param.type, name=param.name) for param in body.params[:param_count]])
    arguments, varying = list(new.params), []
    variables = zip(body.params[param_count:], starts, body.results[1:], strict=True)
    for place, (param, start, result) in enumerate(variables):
        if result is param or _is_same(simplifier, result, start):
            arguments.append(start)
            continue
        varying.append(place)
        new.params.append(Value(param.type, name=param.name))
        fixed = _value_on_entry(body.results[0], result, start, node, controls)
        arguments.append(new.params[-1] if fixed is None else simplifier.constant(fixed))
    with simplifier.inside(new):
        go_on, *results = simplifier.inline(body, arguments)
    new.results = [go_on, *(results[place] for place in varying)]

    loop = simplifier.builder.node(node.op, [*controls, *(starts[p] for p in varying)], [new])
    loop.attrs = node.attrs
    outputs = list(starts)
    for place, output in zip(varying, loop.outputs, strict=True):
        outputs[place], output.name = output, node.outputs[place].name
    return outputs


def _is_same(simplifier: Simplifier, result: Value, start: Value) -> bool:
    """Whether an old body's result is the new value `start`, before that body is rewritten."""
    if result.is_constant:
        return simplifier.constant(result.constant) is start
    return simplifier.lookup([result])[0] is start


def _value_on_entry(
    go_on: Value, result: Value, start: Value, loop: Node, controls: Sequence[Value]
) -> bool | None:
    """The value of a flag at the start of every trip, if going on implies it."""
    if go_on is result:
        implied = True
    elif negation_of(go_on) is result or negation_of(result) is go_on:
        implied = False
    else:
        return None
    is_the_test = implied and loop.op is ops.while_ and start is controls[0]
    return implied if is_the_test or start.constant is implied else None


RULES: dict[Op, Rule] = {ops.for_: _loop, ops.while_: _loop}
