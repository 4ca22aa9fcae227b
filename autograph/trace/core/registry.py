"""The functions that the tracer models itself. This imports nothing, so any layer can add one."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Model(NamedTuple):
    callee: Any
    apply: Callable[..., Any]
    takes_choices: bool


_MODELS: dict[int, Model] = {}


def models(*callees: Any, takes_choices: bool = False) -> Callable[[Function], Function]:
    """Register a function with the callee's signature. It may return `NotImplemented`."""

    def register(apply: Function) -> Function:
        _MODELS.update({id(callee): Model(callee, apply, takes_choices) for callee in callees})
        return apply

    return register


def model_of(callee: Any) -> Model | None:
    return _MODELS.get(id(callee))
