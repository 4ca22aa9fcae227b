"""Small programs on which compilers of this kind go wrong. Each takes the decorator to use."""

import functools

import pytest

import autograph
import shortcut_cases
from parity import BACKENDS, assert_same
from reported_cases import flow, source, state, values

CASES = {
    name: case
    for module in (source, state, values, flow, shortcut_cases)
    for name, case in vars(module).items()
    if name.startswith("case_")
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", CASES)
def test_case(name, backend):
    case, decorate = CASES[name], functools.partial(autograph.function, backend=backend)
    assert_same(case(decorate), case(lambda fn: fn))
