"""Rules for `cond`, which mostly undo the flags that stand for `break`, `continue` and `return`.

    %skip = cond(%t)                        cond(%t)
      then: A; yield True                     then: A
      else: yield False             ->        else: B
    cond(not %skip)
      then: B

A constant test leaves only its branch. An output that does not depend on the branch, or that the
test gives away, is replaced. A `cond` that the one before it decides is threaded into that one.
"""

import operator
from collections.abc import Sequence

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Block, Node, Op, Value
from autograph_runtime.graph.types import BOOL, covers, join
from autograph_runtime.passes.simplify.simplifier import (
    Rule,
    Simplifier,
    made_by,
    negation_of,
)

_DEEPEST_THREADING = 12
"""Threading nests what was flat, so a long chain of early exits has to stop somewhere."""


def _cond(simplifier: Simplifier, node: Node) -> Sequence[Value]:
    test, negated = simplifier.without_negations(simplifier.lookup(node.inputs)[0])
    blocks = node.blocks[::-1] if negated else node.blocks
    if test.is_constant:
        return simplifier.inline(blocks[0 if test.constant else 1])
    earlier, negations = _latest_cond(simplifier.builder.block)
    if earlier and simplifier.depth < _DEEPEST_THREADING and _decides(earlier, test, blocks):
        return _thread(simplifier, node, earlier, negations)

    branches = []
    for outcome, block in zip((True, False), blocks, strict=True):
        with simplifier.assuming({test: simplifier.constant(outcome)}):
            branches.append(simplifier.block(block))
    results = [branch.results for branch in branches]
    for branch in branches:
        branch.results = []
    new = Node(ops.cond, [test], {}, branches, node.position, node.errstate)
    if any(branch.nodes for branch in branches):
        simplifier.builder.block.nodes.append(new)
        return _outputs(simplifier, new, node, results)
    outputs = _outputs(simplifier, new, node, results)
    if new.outputs:
        simplifier.builder.block.nodes.append(new)
    return outputs


def _latest_cond(block: Block) -> tuple[Node | None, list[Node]]:
    """The cond that ends the block so far, but for some negations, and those."""
    negations: list[Node] = []
    for node in reversed(block.nodes):
        if len(node.outputs) != 1 or negation_of(node.output) is None:
            return (node if node.op is ops.cond else None), negations[::-1]
        negations.append(node)
    return None, []


def _decides(earlier: Node, test: Value, blocks: Sequence[Block]) -> bool:
    """Whether a cond on `test` is settled on a path of `earlier`, with no node copied twice."""
    if test is earlier.inputs[0]:
        return True
    if test.node is not earlier:
        return False
    place = earlier.outputs.index(test)
    settled = [b.results[place].constant for b in earlier.blocks if b.results[place].is_constant]
    return len(settled) == 1 and _is_trivial(blocks[0 if settled[0] else 1])


def _is_trivial(block: Block) -> bool:
    return all(node.op in (ops.constant, ops.undefined) for node in block.nodes)


def _thread(
    simplifier: Simplifier, node: Node, earlier: Node, negations: list[Node]
) -> Sequence[Value]:
    results = []
    for outcome, branch in zip((True, False), earlier.blocks, strict=True):
        equals = dict(zip(earlier.outputs, branch.results, strict=True))
        equals[earlier.inputs[0]] = simplifier.constant(outcome)
        with simplifier.inside(branch):
            # These come after `earlier`, so its branches need their own.
            for negation in negations:
                operand = negation.inputs[0]
                equals[negation.output] = simplifier.negate(equals.get(operand, operand))
            with simplifier.assuming(equals):
                results.append(list(map(simplifier.resolve, _cond(simplifier, node))))
    return _outputs(simplifier, earlier, node, results)


def _outputs(
    simplifier: Simplifier, cond: Node, old: Node, results: Sequence[Sequence[Value]]
) -> list[Value]:
    """Values for the old outputs, given theirs on each path. The cond gains any it must."""
    outputs = []
    for output, one, other in zip(old.outputs, *results, strict=True):
        found = _without_cond(simplifier, cond, one, other) or _existing_output(cond, one, other)
        if found is None:
            joined = join(one.type, other.type)
            type_ = joined if joined and covers(output.type, joined) else output.type
            found = Value(type_, cond, output.name)
            cond.outputs.append(found)
            cond.blocks[0].results.append(one)
            cond.blocks[1].results.append(other)
        outputs.append(found)
    return outputs


def _existing_output(cond: Node, one: Value, other: Value) -> Value | None:
    candidates = zip(cond.outputs, *(block.results for block in cond.blocks), strict=True)
    return next((output for output, a, b in candidates if a is one and b is other), None)


def _without_cond(simplifier: Simplifier, cond: Node, one: Value, other: Value) -> Value | None:
    if one is other:
        return one
    for unset, given, block in ((one, other, cond.blocks[1]), (other, one, cond.blocks[0])):
        # An undefined value is never looked at, so any other serves as well.
        if made_by(unset, ops.undefined) and given.node not in block.nodes:
            return given
    if one.type != BOOL:
        return None
    test = cond.inputs[0]
    if one.is_constant and other.is_constant:
        return test if one.constant else simplifier.negate(test)
    if any(block.nodes for block in cond.blocks) or not (one.is_constant or other.is_constant):
        return None
    fixed, varying = (one, other) if one.is_constant else (other, one)
    # `test` if the constant is on the path that `or` and `and` take early, else its opposite.
    first = test if fixed.constant == (fixed is one) else simplifier.negate(test)
    combine = operator.or_ if fixed.constant else operator.and_
    return simplifier.builder.value(ops.NUMBER_OPS[combine], first, varying)


RULES: dict[Op, Rule] = {ops.cond: _cond}
