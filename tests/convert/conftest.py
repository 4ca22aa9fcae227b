"""Runs a function in each converted form and compares it with the original."""

import builtins
import contextlib
import copy
import importlib.util
import io
import operator
import sys
import types

import pytest

from autograph import operators
from autograph.convert import code_role, observed
from autograph.operators.stager import current


class Outer:
    def __init__(self, function, log):
        self.globals = function.__globals__
        self.cells = dict(
            zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        )
        self.log = log

    def __getitem__(self, name):
        self.log.append(("load", name))
        if name in self.cells:
            with contextlib.suppress(ValueError):
                return self.cells[name].cell_contents
        elif name in self.globals:
            return self.globals[name]
        elif hasattr(builtins, name):
            return getattr(builtins, name)
        raise NameError(f"name {name!r} is not defined")

    def __setitem__(self, name, value):
        self.log.append(("store", name))
        if name in self.cells:
            self.cells[name].cell_contents = value
        else:
            self.globals[name] = value

    def __delitem__(self, name):
        self.log.append(("delete", name))
        if name in self.cells:
            del self.cells[name].cell_contents
        else:
            del self.globals[name]


def plainly(function, values=1):
    """Calls an operator as if no stager were installed, and its bodies with the stager again.

    Its first `values` arguments are data, even if they are callable.
    """

    def run(*arguments):
        stager = current.stager

        def restored(argument):
            if isinstance(argument, tuple):
                return tuple(map(restored, argument))
            if not callable(argument):
                return argument

            def body(*values):
                with staging(stager):
                    return argument(*values)

            return body

        with staging(None):
            return function(*arguments[:values], *map(restored, arguments[values:]))

    return staticmethod(run)


@contextlib.contextmanager
def staging(stager):
    previous, current.stager = current.stager, stager
    try:
        yield
    finally:
        current.stager = previous


class PythonStager:
    """A stager that decides everything at once, as Python would."""

    if_stmt = plainly(operators.if_stmt)
    if_exp = plainly(operators.if_exp)
    and_ = plainly(operators.and_)
    or_ = plainly(operators.or_)
    not_ = plainly(operators.not_)
    while_stmt = plainly(operators.while_stmt, values=0)
    for_stmt = plainly(operators.for_stmt)
    try_stmt = plainly(operators.try_stmt, values=0)
    with_stmt = plainly(operators.with_stmt)
    comprehension = plainly(operators.comprehension, values=2)
    unpack = plainly(operators.unpack)

    def __init__(self):
        self.calls = []

    def call(self, callee, args, kwargs):
        frame = sys._getframe(1)
        while frame is not None and code_role(frame.f_code) is None:
            frame = frame.f_back
        self.calls.append((callee, frame and frame.f_lineno))
        return callee(*args, **kwargs)


class Recorder:
    """An observer that does what Python would, and logs what it is told."""

    def __init__(self, function):
        self.log = []
        self.function = function
        self.outer = Outer(function, self.log)

    def passing(name):
        def method(self, value, *details):
            self.log.append((name, value, *details))
            return value

        return method

    at, updating, read, new = map(passing, ["at", "updating", "read", "new"])
    iterate, keywords, arguments = map(passing, ["iterate", "keywords", "arguments"])

    def extended(self, items, more):
        self.log.append(("extended", more))
        items.extend(more)
        return items

    def enter(self):
        pass

    def own(self, names):
        self.log.append(("own", *names.__code__.co_freevars))

    def watch(self, names):
        self.log.append(("watch", *names.__code__.co_freevars))

    def operate(self, name, *operands):
        self.log.append(("operate", name))
        if name in ("in_", "not_in"):
            return (operands[0] in operands[1]) == (name == "in_")
        return getattr(operator, name)(*operands)

    def new_dict(self, *pairs):
        self.log.append(("new_dict", *pairs))
        return dict(pairs)

    def new_set(self, *items):
        self.log.append(("new_set", *items))
        return set(items)

    def unpack(self, value, pattern):
        self.log.append(("unpack", pattern))
        return operators.unpack(value, pattern)

    def truth(self, test):
        self.log.append(("truth", test))
        return bool(test)

    def formatted(self, value, conversion, spec):
        self.log.append(("formatted", value, conversion, spec))
        convert = {"r": repr, "s": str, "a": ascii, None: lambda same: same}[conversion]
        return format(convert(value), spec)

    def text(self, *parts):
        return "".join(parts)

    def raising(self, exception, *cause):
        self.log.append(("raising", exception, *cause))
        exception = exception() if isinstance(exception, type) else exception
        if cause:
            exception.__cause__ = cause[0]() if isinstance(cause[0], type) else cause[0]
        return exception

    def reraising(self):
        self.log.append(("reraising",))

    def imported(self, module, level, name):
        self.log.append(("imported", module, level, name))
        return getattr(__import__(module, self.function.__globals__, None, [name], level), name)

    def unstaged(self, construct):
        self.log.append(("unstaged", construct))
        return contextlib.nullcontext()


def outcome(function, arguments):
    """What a call returns or raises, what it prints, and what it does to its arguments."""
    arguments = copy.deepcopy(arguments)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            result = function(*arguments)
            result = repr(list(result) if isinstance(result, types.GeneratorType) else result)
        except Exception as error:
            # From Python 3.14, "too many values to unpack" may also give the count.
            message = str(error).split(", got")[0].rstrip(")")
            result = type(error), message, type(error.__cause__), type(error.__context__)
    return result, printed.getvalue(), repr(arguments)


def staged(function):
    def run(*arguments):
        with staging(PythonStager()):
            return function(*arguments)

    return run


def check_parity(function, *calls, stager=True):
    forms = {
        "converted": operators.to_graph(function),
        "observed": observed(function, operators, Recorder(function)),
        "observed only": observed(function, operators, Recorder(function), control_flow=False),
    }
    if stager:
        forms["staged"] = staged(forms["observed"])
    for arguments in calls or [()]:
        arguments = arguments if isinstance(arguments, tuple) else (arguments,)
        expected = outcome(function, arguments)
        for name, form in forms.items():
            assert outcome(form, arguments) == expected, f"{name}, given {arguments}"


@pytest.fixture
def assert_parity():
    """`assert_parity(function, *calls)`, where a call is a tuple of arguments or one argument."""
    return check_parity


@pytest.fixture
def record():
    """Runs a function observed and staged. Gives its observer's log and its stager's calls."""

    def run(function, *arguments, **options):
        recorder, stager = Recorder(function), PythonStager()
        with staging(stager):
            result = observed(function, operators, recorder, **options)(*arguments)
            if isinstance(result, types.GeneratorType):
                list(result)
        return recorder.log, stager.calls

    return run


@pytest.fixture
def load_module(tmp_path):
    """Writes text or bytes to a new file and imports it."""

    def load(source):
        path = tmp_path / f"module_{len(list(tmp_path.iterdir()))}.py"
        path.write_bytes(source.encode() if isinstance(source, str) else source)
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load
