"""The benchmark's scientific kernels run unmodified, and with no opaque step."""

import numpy as np
import pytest

import autograph
from kernels import WORKLOADS
from spellings import has_opaque_step


def assert_close(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_close(*pair)
    else:
        tolerance = 1e-4 if np.result_type(expected) == np.float32 else 1e-9
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize(("backend", "sizes"), [("numpy", (8, 16)), ("native", (8,))])
@pytest.mark.parametrize("name", WORKLOADS)
def test_kernel_matches(name, backend, sizes):
    _, kernel, make_args = WORKLOADS[name]
    decorated = autograph.function(kernel, backend=backend)
    for size in sizes:
        assert_close(decorated(*make_args(size)), kernel(*make_args(size)))
    graph = decorated.get_concrete_function(*make_args(sizes[-1])).graph
    assert not has_opaque_step(graph)
