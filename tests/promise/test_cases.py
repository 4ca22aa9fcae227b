"""Small programs on which compilers of this kind go wrong. Each takes the decorator to use."""

import functools

import pytest

import autograph
import reported_cases
import shortcut_cases
from parity import BACKENDS, assert_same

CASES = {
    name: case
    for module in (reported_cases, shortcut_cases)
    for name, case in vars(module).items()
    if name.startswith("case_")
}
REFUSED = {("case_may_refuse_int_python_bigint", "native")}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", CASES)
def test_case(name, backend):
    case, decorate = CASES[name], functools.partial(autograph.function, backend=backend)
    if (name, backend) in REFUSED:
        with pytest.raises(autograph.StagingError, match=r"_cases\.py:\d+"):
            case(decorate)
    else:
        assert_same(case(decorate), case(lambda fn: fn))
