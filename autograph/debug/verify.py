"""`Function.verify`: plain Python and the compiled function, each on its own copy of a call."""

import contextlib
import inspect
import io
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.debug.comparison import Comparison, contrast
from autograph.debug.copies import Copier
from autograph.debug.effects import first_lasting_effect
from autograph.debug.plan import Plan
from autograph_runtime.errors import AutographError, StagingError
from autograph_runtime.tracebacks import user_traceback

if TYPE_CHECKING:
    from autograph.decorator import Function


@dataclass(frozen=True)
class Verdict:
    """True if the two runs agree."""

    agrees: bool
    message: str

    def __bool__(self) -> bool:
        return self.agrees

    def __repr__(self) -> str:
        return self.message


class _Run:
    """One call, on copies."""

    def __init__(
        self, function: "Function", args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self.copier = Copier()
        try:
            self.args, self.kwargs = self.copier.deep((args, kwargs))
        except TypeError as error:
            raise function._refusal(
                f"verify needs copies of the arguments, but {error}.",
                "Verify a function that takes only the data.",
            ) from None
        signature = inspect.signature(function.python_function)
        self.arguments = signature.bind(*self.args, **self.kwargs).arguments
        self.result: Any = None
        self.error: Exception | None = None
        self.printed = io.StringIO()

    def call(self, callee: Callable[..., Any]) -> None:
        with contextlib.redirect_stdout(self.printed), warnings.catch_warnings(action="ignore"):
            try:
                self.result = callee(*self.args, **self.kwargs)
            except AutographError:
                raise
            except Exception as error:
                self.error = error

    @property
    def ending(self) -> str:
        return "a result" if self.error is None else f"{type(self.error).__name__} ({self.error})"

    def shared_memory(self) -> list[str]:
        """The array arguments of which the result is a view."""
        results = self.result if isinstance(self.result, tuple | list) else [self.result]
        return [
            name
            for name, value in self.arguments.items()
            for result in results
            if type(value) is type(result) is np.ndarray and np.may_share_memory(value, result)
        ]


def verify(function: "Function", args: Sequence[Any], kwargs: Mapping[str, Any]) -> Verdict:
    plain, compiled = _Run(function, args, kwargs), _Run(function, args, kwargs)
    plan = Plan.of(function, compiled.args, compiled.kwargs)
    plan.require_values("verify")
    _refuse_lasting_effects(plan, compiled.copier.made())
    compiled.call(plan.concrete)
    plain.call(function.python_function)
    comparison = Comparison()
    if difference := next(_differences(plain, compiled, comparison), None):
        return Verdict(False, f"{function._name} differs: {difference}.")
    rounding = f", up to a relative {comparison.rounding:.1e}" if comparison.rounding else ""
    ending = f": both raise {plain.ending}" if plain.error else rounding
    return Verdict(True, f"{function._name} agrees with plain Python{ending}.")


def _refuse_lasting_effects(plan: Plan, copies: set[int]) -> None:
    graph = plan.concrete.graph
    pairs = zip(graph.body.params, plan.inputs, strict=True)
    found = first_lasting_effect(graph, {param for param, value in pairs if id(value) in copies})
    if found is not None:
        where, effect = found[0].position, found[1]
        raise StagingError.at(
            where.filename,
            where.line,
            f"verify runs the function twice, and this line {effect}, which would happen twice.",
            "Pass what it changes as an argument, or verify a part that has no such effect.",
            where.columns,
        ).with_traceback(user_traceback(where))


def _differences(plain: _Run, compiled: _Run, comparison: Comparison) -> Iterator[str]:
    if type(plain.error) is not type(compiled.error):
        yield contrast("the outcome", plain.ending, compiled.ending)
    yield from comparison.differences(plain.result, compiled.result, "result")
    for name, value in plain.arguments.items():
        for difference in comparison.differences(value, compiled.arguments[name], name):
            yield f"after the call, {difference}"
    if (shared := plain.shared_memory()) != compiled.shared_memory():
        yield contrast("what the result is a view of", shared, compiled.shared_memory())
    outputs = (run.printed.getvalue().splitlines(keepends=True) for run in (plain, compiled))
    for number, (line, other) in enumerate(itertools.zip_longest(*outputs, fillvalue=""), start=1):
        if line != other:
            yield contrast(f"printed line {number}", repr(line), repr(other))
