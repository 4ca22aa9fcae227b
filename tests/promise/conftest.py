import functools

import pytest

import autograph
from parity import BACKENDS, assert_same


@pytest.fixture(params=BACKENDS)
def agree(request):
    """Checks a scenario, which takes the decorator to use, against its plain run."""

    def check(scenario):
        decorate = functools.partial(autograph.function, backend=request.param)
        assert_same(scenario(decorate), scenario(lambda fn: fn))

    return check
