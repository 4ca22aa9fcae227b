"""The operators for branches, loops, `try` and `with`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from autograph.operators.stager import Handler, Thunk, current


def if_stmt(test: Any, body: Thunk, orelse: Thunk | None = None) -> None:
    if current.stager is not None:
        current.stager.if_stmt(test, body, orelse)
    elif test:
        body()
    elif orelse is not None:
        orelse()


def if_exp(test: Any, body: Thunk, orelse: Thunk) -> Any:
    if current.stager is not None:
        return current.stager.if_exp(test, body, orelse)
    return body() if test else orelse()


def and_(left: Any, right: Thunk, *more: Thunk) -> Any:
    rest = partial(_continued, and_, right, *more) if more else right
    if current.stager is not None:
        return current.stager.and_(left, rest)
    return left and rest()


def or_(left: Any, right: Thunk, *more: Thunk) -> Any:
    rest = partial(_continued, or_, right, *more) if more else right
    if current.stager is not None:
        return current.stager.or_(left, rest)
    return left or rest()


def _continued(operator: Callable[..., Any], first: Thunk, *more: Thunk) -> Any:
    return operator(first(), *more)


def both(left: Any, *rest: Thunk) -> Any:
    """`and` as a test: Python asks each operand for its truth only once."""
    if current.stager is not None:
        return and_(left, *rest)
    for right in rest:
        if not left:
            return False
        left = right()
    return left


def either(left: Any, *rest: Thunk) -> Any:
    """`or` as a test."""
    if current.stager is not None:
        return or_(left, *rest)
    for right in rest:
        if left:
            return True
        left = right()
    return left


def not_(operand: Any) -> Any:
    if current.stager is not None:
        return current.stager.not_(operand)
    return not operand


def while_stmt(test: Thunk, body: Thunk, until: Thunk | None = None) -> None:
    if current.stager is not None:
        current.stager.while_stmt(test, body, until)
        return
    while test():
        body()
        if until is not None and until():
            break


def for_stmt(iterable: Any, body: Callable[[Any], None], until: Thunk | None = None) -> None:
    if current.stager is not None:
        current.stager.for_stmt(iterable, body, until)
        return
    for item in iterable:
        body(item)
        if until is not None and until():
            break


def with_stmt(manager: Any, body: Callable[[Any], None]) -> None:
    if current.stager is not None:
        current.stager.with_stmt(manager, body)
        return
    with manager as entered:
        body(entered)


def try_stmt(
    body: Thunk,
    handlers: Sequence[Handler],
    orelse: Thunk | None = None,
    finalbody: Thunk | None = None,
) -> None:
    if current.stager is not None:
        current.stager.try_stmt(body, handlers, orelse, finalbody)
        return
    try:
        body()
    except BaseException:
        for catches, handler in handlers:
            # Raising again lets Python decide what matches, and reject what is not a class.
            try:
                raise
            except BaseException if catches is None else catches() as caught:  # noqa: B030
                handler(caught)
                return
            except BaseException:
                continue
        raise
    else:
        if orelse is not None:
            orelse()
    finally:
        if finalbody is not None:
            finalbody()


def local(read: Thunk) -> Any:
    """Reads a variable that may be unset from within a body, failing as a local does."""
    try:
        return read()
    except NameError as error:
        if type(error) is not NameError:
            raise
        name = error.name
    raise UnboundLocalError(
        f"cannot access local variable {name!r} where it is not associated with a value"
    )
