"""`grad`, `value_and_grad` and `custom_vjp`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autograph.decorator import Function
from autograph.trace.core.registry import models
from autograph.wrappers import Traceable


class Gradient(Traceable):
    """The `python_function` of a gradient. Python cannot compute one, so it too runs a graph."""

    def __init__(self, fn: Any, argnums: Any, with_value: bool, has_aux: bool) -> None:
        numbers = argnums if type(argnums) is tuple else (argnums,)
        if not numbers or any(type(number) is not int for number in numbers):
            raise TypeError(f"argnums must be an int or a tuple of ints, not {argnums!r}")
        self.function, self.argnums = fn, argnums
        self.with_value, self.has_aux = with_value, has_aux

    @functools.cached_property
    def _compiled(self) -> Function:
        return Function(self, backend="numpy")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled._call_slowly(args, kwargs, ())

    def parts(self) -> Mapping[str, Any]:
        names = ("function", "argnums", "with_value", "has_aux")
        return {name: getattr(self, name) for name in names}

    def trace_call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        from autograph.trace.gradients.staging import call_gradient

        return call_gradient(self, args, kwargs)


class CustomVjp(Traceable):
    def __init__(self, fn: Any, backward: Any) -> None:
        self.function, self.backward = fn, backward

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def parts(self) -> Mapping[str, Any]:
        return {"function": self.function, "backward": self.backward}

    def trace_call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        from autograph.trace.gradients.custom import call_custom

        return call_custom(self, args, kwargs)


class _GradientFunction(Function):
    def __reduce__(self) -> Any:
        """Its name is that of the function it differentiates, so pickle cannot find it by that."""
        made = self.python_function
        if made.with_value:
            return value_and_grad, (made.function, made.argnums, made.has_aux)
        return grad, (made.function, made.argnums)


def _require_callable(fn: Any, who: str) -> None:
    if not callable(fn):
        raise TypeError(f"{who} needs a callable, not {type(fn).__name__}")


def _compiled(gradient: Gradient) -> Function:
    """The gradient of a `Function` has its back end and signature."""
    fn = gradient.function
    functools.update_wrapper(gradient, fn, updated=())
    if isinstance(fn, Function):
        return _GradientFunction(gradient, input_signature=fn._signature, backend=fn._backend)
    return _GradientFunction(gradient)


def grad(fn: Callable[..., Any], argnums: int | tuple[int, ...] = 0) -> Function:
    """A function that gives the gradient of `fn`, which must return one float.

    `argnums` picks positional arguments: floats, arrays of floats, or tuples, lists, dicts and
    dataclasses of them. Each gradient has the structure and dtypes of its argument.
    """
    _require_callable(fn, "grad")
    return _compiled(Gradient(fn, argnums, with_value=False, has_aux=False))


def value_and_grad(
    fn: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Function:
    """Like `grad`, but the function gives `(value, gradient)`.

    With `has_aux`, `fn` returns `(value, aux)`, and the function gives `((value, aux), gradient)`.
    """
    _require_callable(fn, "value_and_grad")
    return _compiled(Gradient(fn, argnums, with_value=True, has_aux=bool(has_aux)))


def custom_vjp(fn: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """`fn`, with the derivative that `backward(cotangent, result, *args)` gives.

    `backward` returns a tuple with one gradient for each argument, or None where there is none.
    """
    _require_callable(fn, "custom_vjp")
    _require_callable(backward, "custom_vjp")
    return functools.update_wrapper(CustomVjp(fn, backward), fn, updated=())


def _gradient_in_trace(fn: Any, argnums: Any, with_value: bool, has_aux: Any) -> Any:
    from autograph.trace.core.concretize import concrete
    from autograph.trace.core.emit import natively

    argnums, has_aux = concrete(argnums, "argnums"), concrete(has_aux, "has_aux")
    return natively(Gradient, fn, argnums, with_value, bool(has_aux))


@models(grad)
def _grad_in_trace(fn: Any, argnums: Any = 0) -> Any:
    return _gradient_in_trace(fn, argnums, with_value=False, has_aux=False)


@models(value_and_grad)
def _value_and_grad_in_trace(fn: Any, argnums: Any = 0, has_aux: Any = False) -> Any:
    return _gradient_in_trace(fn, argnums, with_value=True, has_aux=has_aux)


@models(custom_vjp)
def _custom_vjp_in_trace(fn: Any, backward: Any) -> CustomVjp:
    return CustomVjp(fn, backward)
