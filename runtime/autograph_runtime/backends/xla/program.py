"""The host's side of a call: building a program for the shapes, transfers, and errors.

The device changes nothing outside itself, and only reports that a check failed. The call is then
made again on NumPy's kernels, which raise the very error, after the very writes, that Python would.
"""

import functools
import logging
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import jax
import numpy as np

from autograph_runtime.backends import numpy as numpy_backend
from autograph_runtime.backends.portable.integers import INT_MAX, INT_MIN
from autograph_runtime.backends.portable.lowering import Fails, Unsupported, is_known
from autograph_runtime.backends.portable.preparing import without_python
from autograph_runtime.backends.portable.stores import with_stores_outside
from autograph_runtime.backends.xla.carrying import pack
from autograph_runtime.backends.xla.logbook import with_calls_logged
from autograph_runtime.backends.xla.lowering import Choices, Status, UnknownSize, XlaLowering
from autograph_runtime.backends.xla.splitting import split
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import NOWHERE, Block, Position, Value
from autograph_runtime.graph.types import Kind, ListType, TensorType, Type
from autograph_runtime.passes.functionalize import functionalize
from autograph_runtime.passes.fuse.masks import expand_masks

logger = logging.getLogger("autograph")

_PROGRAMS_KEPT = 64
_GROWTH = 8


def compile_graph(graph: Graph) -> Callable[..., tuple[Any, ...]]:
    """A function from the graph's inputs to the tuple of its outputs."""
    return _Function(graph)


def _refuse(position: Position, problem: str, remedy: str) -> NoReturn:
    raise StagingError.at(position.filename, position.line, problem, remedy, position.columns)


class _Program:
    """The device's graph for one set of shapes. `inputs` are shapes, or else known numbers."""

    def __init__(self, body: Block, inputs: Sequence[Any], choices: Choices) -> None:
        self._body, self._inputs, self._choices = body, inputs, choices
        self.hopes: list[Position] = []
        self._run = jax.jit(self._lower)
        self._run.trace(*(each for each in inputs if not is_known(each)))

    def __call__(self, inputs: Sequence[Any]) -> Any:
        pairs = zip(self._inputs, inputs, strict=True)
        return self._run(*(value for each, value in pairs if not is_known(each)))

    def _lower(self, *arrays: Any) -> Any:
        lowering, remaining = XlaLowering(self._choices, self._body), iter(arrays)
        arguments = [each if is_known(each) else next(remaining) for each in self._inputs]
        try:
            with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
                results = lowering.block(self._body, arguments)
        except Fails:
            return np.int32(Status.FAILED), []
        self.hopes = lowering.hopes
        return lowering.status, [pack(lowering, result) for result in results]


class _Function:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        parts = split(with_calls_logged(with_stores_outside(graph)))
        self._epilogue = numpy_backend.compile_block(parts.epilogue, parts.epilogue.params)
        self._result_types = [result.type for result in parts.device.body.results]
        device = expand_masks(without_python(parts.device, "XLA", _refuse), lambda node: True)
        pure = functionalize(device)
        body, self._written = pure.graph.body, pure.written
        used = set(replace(body, params=[]).captured())
        self._places = [place for place, param in enumerate(body.params) if param in used]
        self._body = replace(body, params=[body.params[place] for place in self._places])
        for value in (*self._body.params, *body.results):
            self._check_type(value)
        self._choices = Choices()
        self._program = functools.lru_cache(_PROGRAMS_KEPT)(self._build)

    def _check_type(self, value: Value) -> None:
        try:
            XlaLowering.check_type(value.type)
        except Unsupported as refusal:
            _refuse(self._position_of(value), f"XLA {refusal.problem}.", refusal.remedy)

    def _position_of(self, value: Value) -> Position:
        """Where it is made, or else first used."""
        users = (node for node in self._body.walk() if value in (*node.inputs, *node.outputs))
        positions = (node.position for node in (*users, *self._graph.walk()))
        return next((position for position in positions if position is not NOWHERE), NOWHERE)

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        given = [inputs[place] for place in self._places]
        if any(type(value) is int and not INT_MIN <= value <= INT_MAX for value in given):
            return self._on_host(inputs)
        for place in self._written:
            if isinstance(inputs[place], jax.Array):
                self._refuse_write(place)
        on_device = any(isinstance(value, jax.Array) for value in inputs)
        with jax.enable_x64(True):
            outputs = self._run(given)
            if outputs is not None:
                count = len(self._result_types)
                fetch = _on_device if on_device else _fetched
                results = list(map(fetch, outputs[:count], self._result_types))
                # On the CPU an output may be the very memory of an input.
                contents = [np.array(output) for output in outputs[count:]]
                for place, items in zip(self._written, contents, strict=True):
                    inputs[place][...] = items
                if on_device:
                    return self._epilogue(*inputs, *results)
        return self._on_host(inputs) if outputs is None else self._epilogue(*inputs, *results)

    def _run(self, given: list[Any]) -> list[Any] | None:
        """The outputs, or None if a check failed."""
        pairs = zip(self._body.params, given, strict=True)
        arrays = [
            value if isinstance(value, jax.Array) else np.asarray(value, param.tensor.dtype)
            for param, value in pairs
        ]
        while True:
            program = self._program_for(given)
            status, outputs = program(arrays)
            # The caller is free to change its NumPy arrays once the call is over.
            jax.block_until_ready(outputs)
            status = Status.RUNNING if status is None else int(status)
            if status != Status.LIST_FULL:
                break
            self._choices = replace(self._choices, room=self._choices.room * _GROWTH)
        if status >= Status.CLIPPED:
            _refuse(
                program.hopes[status - Status.CLIPPED],
                "this slice runs off its array, but XLA needs its size to stay the same.",
                "Keep the slice inside the array, with a start that is not negative.",
            )
        return outputs if status == Status.RUNNING else None

    def _program_for(self, given: Sequence[Any]) -> _Program:
        """The first choices under which every size is known are kept for later calls."""
        start, refusals = self._choices, []
        ways = [(static, hopeful) for hopeful in (False, True) for static in (False, True)]
        for static, hopeful in ways[ways.index((start.static_ints, start.hopeful)) :]:
            choices = replace(start, static_ints=static, hopeful=hopeful)
            pairs = zip(self._body.params, given, strict=True)
            key = tuple(
                value if static and _is_whole_number(param.tensor) else np.shape(value)
                for param, value in pairs
            )
            try:
                program = self._program(key, choices)
            except Unsupported as refusal:
                refusals.append(refusal)
                if not isinstance(refusal, UnknownSize):
                    break
            else:
                self._choices = choices
                return program
        last = refusals[-1]
        _refuse(last.position or NOWHERE, f"XLA {last.problem}.", last.remedy)

    def _build(self, key: tuple[Hashable, ...], choices: Choices) -> _Program:
        inputs = [
            jax.ShapeDtypeStruct(each, param.tensor.dtype) if isinstance(each, tuple) else each
            for param, each in zip(self._body.params, key, strict=True)
        ]
        return _Program(self._body, inputs, choices)

    @functools.cached_property
    def _numpy_function(self) -> Callable[..., tuple[Any, ...]]:
        return numpy_backend.compile_graph(self._graph)

    def _on_host(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        arrays = (np.array(each) if isinstance(each, jax.Array) else each for each in inputs)
        outputs = self._numpy_function(*arrays)
        # It did not raise: an int outgrew 64 bits, or a library function met NaN or infinity.
        logger.info("NumPy computed this call of %s instead of XLA", self._graph.name)
        return outputs

    def _refuse_write(self, place: int) -> NoReturn:
        aliasing, param = Aliasing(self._graph), self._graph.body.params[place]
        plain = (node for node in self._graph.walk() if not node.blocks)
        writer = next(node for node in plain if param in aliasing.access(node).writes)
        _refuse(
            writer.position,
            f"this writes to `{param.name}`, but a device array cannot be changed.",
            "Write to a copy and return that, or pass a NumPy array.",
        )


def _is_whole_number(type_: TensorType) -> bool:
    return not type_.is_array and type_.dtype.kind in "biu"


def _fetched(output: Any, type_: Type) -> Any:
    """A result as NumPy would have made it: writeable, and in its layout."""
    if isinstance(output, tuple):
        output = _trimmed(*jax.device_get(output))
    if isinstance(type_, ListType):
        return [_fetched(item, type_.element) for item in output]
    assert isinstance(type_, TensorType)
    if output is None:
        return None
    array = np.asarray(output)
    if not type_.is_array:
        return type_.python_type(array[()])
    order = type_.order or range(array.ndim)
    return np.array(array.transpose(order), order="C").transpose(np.argsort(order).tolist())


def _on_device(output: Any, type_: Type) -> Any:
    if isinstance(output, tuple):
        output = _trimmed(*output)
    element = type_.element if isinstance(type_, ListType) else type_
    assert isinstance(element, TensorType)
    if element.kind is Kind.NUMBER:
        return _fetched(output, type_)
    return list(output) if isinstance(type_, ListType) else output


def _trimmed(items: Any, length: Any) -> Any:
    return [None] * int(length) if items is None else items[: int(length)]
