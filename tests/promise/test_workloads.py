"""The benchmark's programs, unmodified and at small sizes."""

import pytest

from parity import assert_matches
from small_workloads import SMALL_ARGS
from workloads import WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_matches_numpy(name):
    _, program, _ = WORKLOADS[name]
    single = name in ("norm_gelu_softmax", "attention_block")
    compiled = assert_matches(program, *SMALL_ARGS[name](), rtol=1e-4 if single else 1e-7)
    graph = compiled.get_concrete_function(*SMALL_ARGS[name]()).graph
    assert not [node for node in graph.walk() if node.op.name == "call"]
