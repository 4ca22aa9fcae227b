"""The decorator, and the cache of traces behind it."""

import copy
import functools
import inspect
import logging
import threading
import types
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from autograph import specs
from autograph.concrete import ConcreteFunction
from autograph.dispatch import MISS, Entry, reason_for_miss
from autograph.trace.core.limits import MAX_TRACES
from autograph.trace.core.registry import models
from autograph.wrappers import Inlined
from autograph_runtime.collector import collecting_rarely
from autograph_runtime.errors import AutographError, StagingError
from autograph_runtime.executable import BACKENDS
from autograph_runtime.graph.template import leaves, map_leaves
from autograph_runtime.tracebacks import hide_frames, hiding_frames

if TYPE_CHECKING:
    from autograph.debug.verify import Verdict
    from autograph.trace.tracer import Tracer

logger = logging.getLogger("autograph")

_TRACES_BEFORE_WARNING = 10
_eager = False


def run_functions_eagerly(flag: bool) -> None:
    """While `flag` is true, every decorated function runs as plain Python."""
    global _eager
    _eager = bool(flag)


class Function(Inlined):
    """A function that is traced into graphs. Make one with `autograph.function`."""

    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        input_signature: Sequence[Any] | None = None,
        backend: str = "native",
        fallback: bool = False,
    ) -> None:
        if not callable(fn):
            raise TypeError(f"autograph.function needs a callable, not {type(fn).__name__}")
        if backend not in BACKENDS:
            raise ValueError(f"unknown backend {backend!r}; choose from {', '.join(BACKENDS)}")
        if input_signature is not None and not _is_signature(input_signature):
            raise TypeError(
                "input_signature must be a list or tuple of ArraySpec, or of structures of them"
            )
        fn = fn.python_function if isinstance(fn, Function) else fn
        functools.update_wrapper(self, fn, updated=())
        self.python_function = fn
        self._signature, self._backend, self._fallback = input_signature, backend, fallback
        self._traces: list[ConcreteFunction] = []
        self._entries: tuple[Entry, ...] = ()
        """Most recently used first. It is replaced whole, so a call needs no lock."""
        self._retrace_reasons: list[str] = []
        self._falls_back = False
        self._lock = threading.RLock()

    @property
    def trace_count(self) -> int:
        return len(self._traces)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _eager:
            return self.python_function(*args, **kwargs)
        try:
            entries = self._entries
            if entries and (result := entries[0](args, kwargs)) is not MISS:
                return result
            return self._call_slowly(args, kwargs, entries)
        except BaseException as error:
            hide_frames(error)
            raise

    def _call_slowly(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], entries: tuple[Entry, ...]
    ) -> Any:
        for entry in entries[1:]:
            result = entry(args, kwargs)
            if result is not MISS:
                with self._lock:
                    self._entries = (
                        entry,
                        *(other for other in self._entries if other is not entry),
                    )
                return result
        concrete = None
        if not self._falls_back:
            self._check_signature(args, kwargs)
            try:
                concrete = self._concrete_for(args, kwargs, seen=len(entries))
            except AutographError as refusal:
                if not self._fallback:
                    raise
                self._falls_back = True
                warnings.warn(
                    f"{self._name} runs as plain Python: {refusal}", RuntimeWarning, stacklevel=3
                )
        if concrete is None:
            return self.python_function(*args, **kwargs)
        result = concrete._enter(args, kwargs)
        # Another thread may have changed what the trace had read.
        return self._call_slowly(args, kwargs, ()) if result is MISS else result

    @property
    def _name(self) -> str:
        return str(getattr(self, "__qualname__", self.python_function))

    @functools.cached_property
    def _tracer(self) -> "Tracer":
        from autograph.trace.tracer import Tracer

        tracer = Tracer(self.python_function)
        tracer.history.on_device = self._backend == "xla"
        return tracer

    def _refusal(
        self, problem: str, remedy: str, kind: type[AutographError] = StagingError
    ) -> AutographError:
        from autograph.trace.tracer import definition_of

        where = definition_of(self.python_function)
        return kind.at(where.filename, where.line, problem, remedy)

    def _concrete_for(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], seen: int = 0
    ) -> ConcreteFunction:
        """A trace that covers the call. The first `seen` traces are known not to."""
        with self._lock, collecting_rarely():
            for concrete in self._traces[seen:]:
                if reason_for_miss(concrete._traced, args, kwargs) is None:
                    return concrete
            if self._traces:
                self._note_retrace(reason_for_miss(self._traces[-1]._traced, args, kwargs) or "")
            logger.info("tracing %s", self._name)
            concrete = ConcreteFunction(self, self._tracer.trace(args, kwargs), self._backend)
            self._traces.append(concrete)
            self._entries = (concrete._enter, *self._entries)
            return concrete

    def _note_retrace(self, reason: str) -> None:
        if len(self._traces) >= MAX_TRACES:
            raise self._refusal(
                f"this function has been traced {MAX_TRACES} times, now because {reason}.",
                "Pass what changes as an array, or keep it the same from call to call.",
            )
        logger.info("%s must be traced again: %s", self._name, reason)
        self._retrace_reasons.append(reason)
        if len(self._retrace_reasons) == _TRACES_BEFORE_WARNING:
            message = f"{self._name} keeps being traced again, this time because {reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=5)

    def _signature_names(self) -> list[str]:
        """The parameters that the signature describes: all but a method's `self`."""
        names = list(inspect.signature(self.python_function).parameters)
        return names[1:] if names[:1] in (["self"], ["cls"]) else names

    def _check_signature(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if self._signature is None:
            return
        bound = inspect.signature(self.python_function).bind(*args, **kwargs)
        bound.apply_defaults()
        names = self._signature_names()
        if len(self._signature) > len(names):
            raise self._refusal(
                "input_signature has more entries than there are parameters.", "Give one for each."
            )
        for name, wanted in zip(names, self._signature, strict=False):
            value = bound.arguments[name]
            if problem := specs.mismatch(wanted, value, name):
                raise self._refusal(
                    f"the call does not fit input_signature: {problem}.",
                    "Convert the argument, or change the signature.",
                )
            for path, spec, _ in specs.paired(wanted, value, name):
                self._tracer.history.declare(path, spec.shape, fixed=True)

    @hiding_frames
    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, any array of which may be given as an `ArraySpec`."""
        from autograph.trace.objects.outside import Declared

        if self._signature is not None and not kwargs and len(args) == self._receivers():
            args = (*args, *self._signature)

        def declared(leaf: Any) -> Any:
            return Declared(specs.type_of_spec(leaf)) if isinstance(leaf, specs.ArraySpec) else leaf

        def with_declared(value: Any) -> Any:
            has_spec = any(isinstance(leaf, specs.ArraySpec) for leaf in leaves(value))
            return map_leaves(declared, value) if has_spec else value

        given = inspect.signature(self.python_function).bind(*args, **kwargs).arguments
        spec_args = {
            name: value for name, value in given.items() if with_declared(value) is not value
        }
        if not spec_args:
            self._check_signature(args, kwargs)
            return self._concrete_for(args, kwargs)
        args, kwargs = (
            tuple(map(with_declared, args)),
            {key: with_declared(value) for key, value in kwargs.items()},
        )
        concrete = self._concrete_for(args, kwargs)
        concrete._specs = spec_args
        return concrete

    @hiding_frames
    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What becomes of each line in such a call, and why each retrace happened. Nothing runs."""
        from autograph.debug.explain import explain

        return explain(*self._unbound(args), kwargs)

    @hiding_frames
    def profile(self, /, *args: Any, **kwargs: Any) -> str:
        """The time that each line takes. It has the effects of one call."""
        from autograph.debug.profile import profile

        return profile(*self._unbound(args), kwargs)

    @hiding_frames
    def verify(self, /, *args: Any, **kwargs: Any) -> "Verdict":
        """Runs plain Python and the compiled code on copies of the arguments, and compares them.

        The verdict is true if they agree, and otherwise prints as the first difference.
        """
        from autograph.debug.verify import verify

        return verify(*self._unbound(args), kwargs)

    def _unbound(self, args: tuple[Any, ...]) -> tuple["Function", tuple[Any, ...]]:
        return self, args

    def _receivers(self) -> int:
        return len(inspect.signature(self.python_function).parameters) - len(
            self._signature_names()
        )

    def __get__(self, instance: Any, owner: type | None = None) -> "Function":
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> Any:
        """By reference, like a function. One made from a bound method follows its instance."""
        if not isinstance(self.python_function, types.MethodType):
            return self._name
        remake = functools.partial(
            Function,
            input_signature=self._signature,
            backend=self._backend,
            fallback=self._fallback,
        )
        return remake, (self.python_function,)

    def __repr__(self) -> str:
        return f"<autograph.Function {self._name}>"


def _is_signature(signature: Any) -> bool:
    return isinstance(signature, list | tuple) and all(
        isinstance(leaf, specs.ArraySpec) for leaf in leaves(signature)
    )


class _Method(Function):
    """A decorated method with its instance. All instances of a class share the traces."""

    def __init__(self, function: Function, instance: Any) -> None:
        self.__func__, self.__self__ = function, instance

    @property
    def python_function(self) -> Any:
        return types.MethodType(self.__func__.python_function, self.__self__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.__func__(self.__self__, *args, **kwargs)
        except BaseException as error:
            hide_frames(error)
            raise

    def __getattr__(self, name: str) -> Any:
        return self.python_function if name == "__wrapped__" else getattr(self.__func__, name)

    @hiding_frames
    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        concrete = copy.copy(self.__func__.get_concrete_function(self.__self__, *args, **kwargs))
        concrete._bound = (self.__self__,)
        return concrete

    def _unbound(self, args: tuple[Any, ...]) -> tuple[Function, tuple[Any, ...]]:
        return self.__func__, (self.__self__, *args)

    def __get__(self, instance: Any, owner: type | None = None) -> Function:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Method) and self.python_function == other.python_function

    def __hash__(self) -> int:
        return hash(self.python_function)

    def __reduce__(self) -> Any:
        return getattr, (self.__self__, self.__func__.__name__)  # type: ignore[attr-defined]


@overload
def function(
    fn: Callable[..., Any],
    *,
    input_signature: Sequence[Any] | None = None,
    backend: str = "native",
    fallback: bool = False,
) -> Function: ...


@overload
def function(
    fn: None = None,
    *,
    input_signature: Sequence[Any] | None = None,
    backend: str = "native",
    fallback: bool = False,
) -> Callable[[Callable[..., Any]], Function]: ...


def function(
    fn: Callable[..., Any] | None = None,
    *,
    input_signature: Sequence[Any] | None = None,
    backend: str = "native",
    fallback: bool = False,
) -> Any:
    """Compile a function, method or lambda written with plain NumPy.

    `input_signature` gives an `ArraySpec`, or a structure of them, for each leading parameter.
    `backend` is "native", "numpy" or "xla". With `fallback`, code that is refused while tracing
    runs as Python, after one warning.
    """
    decorate = functools.partial(
        function, input_signature=input_signature, backend=backend, fallback=fallback
    )
    if fn is None:
        return decorate
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(decorate(fn.__func__))
    return Function(fn, input_signature=input_signature, backend=backend, fallback=fallback)


@models(function)
def _function_in_trace(fn: Any = None, **options: Any) -> Any:
    """Whatever the traced code calls is traced anyway."""
    return function if fn is None else fn
