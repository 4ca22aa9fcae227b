"""Turns `break`, `continue` and `return` into flags, so that a block can become a function.

    for x in xs:                returned = False
        if x < 0:               for x in xs:            # until returned
            return x                if x < 0:
        total += x                      result = x
    return total                        returned = True
                                    else:
                                        total += x
                                if not returned:
                                    result = total
                                return result

A statement that is pinned to its frame stays Python, and so does every jump that it encloses.
"""

from dataclasses import dataclass, field, replace

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.facts import JUMPS, Facts, Jumps
from autograph.convert.nodes import Node

_FLAG_STEMS = {gast.Break: "stopped", gast.Continue: "skipped", gast.Return: "returned"}

# A run of early exits nests what follows this deep at most; later ones are tested in a row.
_MAX_ADDED_DEPTH = 12


@dataclass
class Exits:
    """What the tree cannot say after the pass."""

    until: dict[Node, Node] = field(default_factory=dict)
    """For a loop, the test that ends it early."""
    python: set[Node] = field(default_factory=set)
    """The statements that must stay Python."""


@dataclass(frozen=True)
class _Place:
    flags: dict[type, str]
    added_depth: int = 0
    is_protected: bool = False
    """Whether this function may catch an exception that is raised here."""

    def deeper(self) -> "_Place":
        return replace(self, added_depth=self.added_depth + 1)


def lower_jumps(function: Node, context: Context) -> Exits:
    lowering = _Lowering(context)
    function.body = lowering.function_body(function)
    lowering.drop_unread_flags(function, "body")
    return lowering.exits


class _Lowering:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.facts = Facts()
        self.exits = Exits()
        self.result = ""
        self.settings: dict[Node, str] = {}
        self.read_flags: set[str] = set()

    def function_body(self, function: Node) -> list[Node]:
        body = function.body
        compound = [statement for statement in body if not isinstance(statement, gast.Return)]
        if any(map(self.facts.is_pinned, body)) or not self.facts.jumps(compound):
            return self.python_block(body)
        last = body[-1]
        if not self.facts.always_leaves(body):
            body = [*body, nodes.located(gast.Return(None), last)]
        self.result = self.context.unique_name("result")
        flags = self.new_flags(frozenset({gast.Return}))
        function.body = self.block(body, _Place(flags))
        nodes.prepend(function, self.cleared(flags))
        return [*function.body, nodes.located(gast.Return(nodes.load(self.result)), last)]

    def python_block(self, block: list[Node]) -> list[Node]:
        lowered = []
        for statement in block:
            if self.facts.is_pinned(statement) or self.facts.jumps([statement]):
                self.exits.python.add(statement)
                for holder, name in nodes.blocks_of(statement):
                    setattr(holder, name, self.python_block(getattr(holder, name)))
                lowered.append(statement)
            else:
                lowered += self.statement(statement, _Place({}))
        return lowered

    def block(self, block: list[Node], place: _Place) -> list[Node]:
        lowered: list[Node] = []
        current = lowered
        taken: Jumps = frozenset()
        for position, statement in enumerate(block, start=1):
            jumps = self.facts.jumps([statement])
            if not jumps or position == len(block):
                current += self.statement(statement, place)
            elif place.added_depth < _MAX_ADDED_DEPTH:
                return lowered + self.followed_by(statement, block[position:], place.deeper())
            else:
                current += self.statement(statement, place)
                taken |= jumps
                lowered += self.unless(taken, place, [gast.Pass()], block[position])
                current = lowered[-1].body = []
        return lowered

    def followed_by(self, statement: Node, rest: list[Node], place: _Place) -> list[Node]:
        """Lowers a statement that may jump, and the rest of its block."""
        if isinstance(statement, gast.If):
            body, orelse = statement.body, statement.orelse
            body_leaves, else_leaves = map(self.facts.always_leaves, (body, orelse))
            if body_leaves != else_leaves:
                statement.body = self.block(body if body_leaves else body + rest, place)
                statement.orelse = self.block(orelse if else_leaves else orelse + rest, place)
                return [statement]
        jumps = self.facts.jumps([statement])
        lowered = self.statement(statement, place)
        return lowered + self.unless(jumps, place, self.block(rest, place), rest[0])

    def statement(self, statement: Node, place: _Place) -> list[Node]:
        if isinstance(statement, JUMPS):
            lowered = self.jump(statement, place)
        elif isinstance(statement, nodes.LOOPS):
            lowered = self.loop(statement, place)
        elif isinstance(statement, (*nodes.TRIES, gast.With)):
            lowered = self.protecting(statement, place)
        else:
            for holder, name in nodes.blocks_of(statement):
                setattr(holder, name, self.block(getattr(holder, name), place))
            lowered = [statement]
        return list(nodes.located(lowered, statement))

    def jump(self, jump: Node, place: _Place) -> list[Node]:
        setting = self.setting(place.flags[type(jump)], True)
        if not isinstance(jump, gast.Return):
            return [setting]
        return [nodes.assign(nodes.store(self.result), jump.value or nodes.constant(None)), setting]

    def loop(self, loop: Node, place: _Place) -> list[Node]:
        jumps = self.facts.jumps(loop.body)
        stop = self.new_flags(jumps & {gast.Break})
        skip = self.new_flags(jumps & {gast.Continue})
        inside = replace(place, flags=place.flags | stop | skip)
        loop.body = nodes.located(self.cleared(skip), loop) + self.block(loop.body, inside)
        ending = jumps - {gast.Continue}
        if ending:
            self.exits.until[loop] = nodes.located(self.any_taken(ending, inside), loop)
        orelse, loop.orelse = self.block(loop.orelse, place), []
        return [*self.cleared(stop), loop, *self.unless(ending, inside, orelse, loop)]

    def protecting(self, statement: Node, place: _Place) -> list[Node]:
        """Lowers `try` or `with`.

        An exception from `finally` or `__exit__` cancels a jump. Where the function could then go
        on, the jump sets a flag of its own, which is passed on once the statement has ended.
        """
        has_cleanup = isinstance(statement, gast.With) or bool(statement.finalbody)
        may_cancel = has_cleanup and place.is_protected
        own = self.new_flags(self.facts.jumps([statement])) if may_cancel else {}
        inside = replace(place, flags=place.flags | own, is_protected=True)
        body_jumps = self.facts.jumps(statement.body)
        for holder, name in nodes.blocks_of(statement):
            block = self.block(getattr(holder, name), inside)
            if name == "orelse":
                block = self.unless(body_jumps, inside, block, statement)
            setattr(holder, name, block)
        passed_on = [
            gast.If(self.reading(flag), [self.setting(place.flags[kind], True)], [])
            for kind, flag in own.items()
        ]
        return [*self.cleared(own), statement, *passed_on]

    def new_flags(self, jumps: Jumps) -> dict[type, str]:
        return {k: self.context.unique_name(stem) for k, stem in _FLAG_STEMS.items() if k in jumps}

    def cleared(self, flags: dict[type, str]) -> list[Node]:
        return [self.setting(flag, False) for flag in flags.values()]

    def setting(self, flag: str, value: bool) -> Node:
        statement = nodes.assign(nodes.store(flag), nodes.constant(value))
        self.settings[statement] = flag
        return statement

    def reading(self, flag: str) -> Node:
        self.read_flags.add(flag)
        return nodes.load(flag)

    def any_taken(self, jumps: Jumps, place: _Place) -> Node:
        flags = [self.reading(place.flags[kind]) for kind in JUMPS if kind in jumps]
        return nodes.joined(gast.Or(), flags)

    def unless(self, jumps: Jumps, place: _Place, block: list[Node], origin: Node) -> list[Node]:
        if not jumps or not block:
            return block
        guard = gast.If(nodes.negation(self.any_taken(jumps, place)), block, [])
        return [nodes.located(guard, origin)]

    def drop_unread_flags(self, holder: Node, name: str) -> None:
        block = getattr(holder, name)
        kept = []
        for statement in block:
            if statement not in self.settings or self.settings[statement] in self.read_flags:
                kept.append(statement)
            for inner in nodes.blocks_of(statement):
                self.drop_unread_flags(*inner)
        if block and not kept:
            kept = [nodes.located(gast.Pass(), block[0])]
        setattr(holder, name, kept)
