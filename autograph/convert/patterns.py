"""Turns `match` into a chain of `if`.

match point:                    subject = point
    case 0 | 1: ...             if subject == 0 or subject == 1: ...
    case (x, _): ...            elif (parts := ag.match_sequence(subject, (None, None))) ...:
                                    x = parts[0]
"""

from collections.abc import Callable
from functools import partial

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.nodes import Node

Subject = Callable[[], Node]
"""Builds the expression that is being matched, since a node may stand in the tree only once."""


def lower_match(statement: Node, context: Context) -> list[Node]:
    subject = context.unique_name("subject")
    branches = [_branch(case, partial(nodes.load, subject), context) for case in statement.cases]
    chain: list[Node] = []
    for case, (tests, body) in reversed(list(zip(statement.cases, branches, strict=True))):
        branch = [gast.If(nodes.joined(gast.And(), tests), body, chain)] if tests else body
        chain = nodes.located(branch, case.pattern)
    return [nodes.assign(nodes.store(subject), statement.subject), *chain]


def _branch(case: Node, subject: Subject, context: Context) -> tuple[list[Node], list[Node]]:
    """The tests and the body of a case. Names are bound only once the whole pattern fits."""
    matcher = _Matcher(context)
    matcher.match(case.pattern, subject)
    if case.guard is not None:
        return [*matcher.tests, *_binding_test(matcher.captures), case.guard], case.body
    bindings = [nodes.assign(nodes.store(name), part()) for name, part in matcher.captures.items()]
    return matcher.tests, bindings + case.body


def _binding_test(captures: dict[str, Subject]) -> list[Node]:
    """A test that binds names and always holds, being a tuple with items."""
    bindings = [gast.NamedExpr(nodes.store(name), part()) for name, part in captures.items()]
    return [nodes.tuple_of(bindings)] if bindings else []


class _Matcher:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.tests: list[Node] = []
        self.captures: dict[str, Subject] = {}

    def match(self, pattern: Node, subject: Subject) -> None:
        getattr(self, f"match_{type(pattern).__name__}")(pattern, subject)

    def match_MatchValue(self, pattern: Node, subject: Subject) -> None:
        self.tests.append(gast.Compare(subject(), [gast.Eq()], [pattern.value]))

    def match_MatchSingleton(self, pattern: Node, subject: Subject) -> None:
        self.tests.append(gast.Compare(subject(), [gast.Is()], [nodes.constant(pattern.value)]))

    def match_MatchStar(self, pattern: Node, subject: Subject) -> None:
        if pattern.name is not None:
            self.captures[pattern.name] = subject

    def match_MatchAs(self, pattern: Node, subject: Subject) -> None:
        if pattern.pattern is not None:
            self.match(pattern.pattern, subject)
        self.match_MatchStar(pattern, subject)

    def match_MatchOr(self, pattern: Node, subject: Subject) -> None:
        options = []
        holders: dict[str, str] = {}
        for alternative in pattern.patterns:
            matcher = _Matcher(self.context)
            matcher.match(alternative, subject)
            for name in matcher.captures:
                holders[name] = holders.get(name) or self.context.unique_name("captured")
            held = {holders[name]: part for name, part in matcher.captures.items()}
            tests = matcher.tests + _binding_test(held)
            options.append(nodes.joined(gast.And(), tests or [nodes.constant(True)]))
        self.tests.append(nodes.joined(gast.Or(), options))
        self.captures |= {name: partial(nodes.load, holder) for name, holder in holders.items()}

    def match_MatchSequence(self, pattern: Node, subject: Subject) -> None:
        form = tuple("*" if isinstance(part, gast.MatchStar) else None for part in pattern.patterns)
        arguments = [subject(), nodes.literal(form)]
        wanted = {i: part for i, part in enumerate(pattern.patterns) if not _is_wildcard(part)}
        if wanted and ("*" not in form or form.index("*") in wanted):
            self._match_parts(self.context.operator("match_sequence", *arguments), pattern.patterns)
        else:
            # Past `*_`, Python indexes the items that it needs and never iterates.
            parts = self.context.operator("match_items", *arguments, nodes.literal(tuple(wanted)))
            self._match_parts(parts, list(wanted.values()))

    def match_MatchMapping(self, pattern: Node, subject: Subject) -> None:
        rest = [] if pattern.rest is None else [gast.MatchStar(pattern.rest)]
        keys = nodes.tuple_of(pattern.keys)
        parts = self.context.operator("match_mapping", subject(), keys, nodes.constant(bool(rest)))
        self._match_parts(parts, pattern.patterns + rest)

    def match_MatchClass(self, pattern: Node, subject: Subject) -> None:
        positional = nodes.constant(len(pattern.patterns))
        named = nodes.literal(tuple(pattern.kwd_attrs))
        parts = self.context.operator("match_class", subject(), pattern.cls, positional, named)
        self._match_parts(parts, pattern.patterns + pattern.kwd_patterns)

    def _match_parts(self, parts: Node, patterns: list[Node]) -> None:
        """`parts` gives a tuple with an item for each pattern, or None."""
        name = self.context.unique_name("parts")
        if patterns:
            parts = gast.NamedExpr(nodes.store(name), parts)
        self.tests.append(gast.Compare(parts, [gast.IsNot()], [nodes.constant(None)]))
        for index, pattern in enumerate(patterns):
            self.match(pattern, partial(_part, name, index))


def _is_wildcard(pattern: Node) -> bool:
    return isinstance(pattern, gast.MatchAs | gast.MatchStar) and pattern.name is None


def _part(name: str, index: int) -> Node:
    return nodes.item(nodes.load(name), index)
