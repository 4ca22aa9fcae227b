"""Python's own statements, builtins and object model, on staged values."""

import numpy as np
import pytest

from parity import assert_matches_calls
from python_programs import PROGRAMS

VECTORS = ([1, 3, 2, 5], [-1, 0, 3, -3], [2, 2, 1, 4.5, 0, 1, 3], [], [3])


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    assert_matches_calls(PROGRAMS[name], *((np.array(values, float),) for values in VECTORS))
