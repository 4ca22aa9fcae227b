"""The builtins and library functions that the tracer models itself."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from autograph.trace.branches import distribute
from autograph.trace.emit import natively

Model = TypeVar("Model", bound=Callable[..., Any])

_MODELS: dict[int, tuple[Any, Callable[..., Any], bool]] = {}


def models(*callees: Any, takes_choices: bool = False) -> Callable[[Model], Model]:
    """Register a function with the callee's signature. It may return `NotImplemented`."""

    def register(model: Model) -> Model:
        _MODELS.update({id(callee): (callee, model, takes_choices) for callee in callees})
        return model

    return register


def call_model(
    callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any], otherwise: Callable[..., Any]
) -> Any:
    """The result of the callee's model, or of `otherwise(args)` if it has none or declines."""
    if id(callee) not in _MODELS:
        return otherwise(args)
    _, model, takes_choices = _MODELS[id(callee)]

    def apply(*options: Any) -> Any:
        try:
            result = model(*options, **kwargs)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:
                natively(inspect.signature(model).bind, *options, **kwargs)
            raise
        return otherwise(options) if result is NotImplemented else result

    return apply(*args) if takes_choices else distribute(apply, *args)
