"""The states of random generators, as plain data."""

import random
from typing import Any

import numpy as np

from autograph_runtime.graph.template import leaves, map_leaves
from autograph_runtime.saved.faults import Unstorable, require
from autograph_runtime.saved.names import BIT_GENERATORS

_MT19937_WORDS = 624
_PHILOX_WORDS = 4


def state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    is_legacy = isinstance(generator, np.random.RandomState)
    state = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    if state["bit_generator"] not in BIT_GENERATORS:
        raise Unstorable(f"a generator that uses {state['bit_generator']}")
    return map_leaves(lambda leaf: leaf.tolist() if hasattr(leaf, "tolist") else leaf, state)


def restored(cls: type, state: Any) -> Any:
    # A range takes no room in the file, however many words it would unpack to.
    require(
        not any(type(leaf) is range for leaf in leaves(state)), "a generator's state is invalid"
    )
    if cls is random.Random:
        generator = random.Random(0)
        generator.setstate(state)
        return generator
    # NumPy takes these two places in its buffers on trust.
    require(0 <= state["state"].get("pos", 0) <= _MT19937_WORDS, "a generator's state is invalid")
    require(0 <= state.get("buffer_pos", 0) <= _PHILOX_WORDS, "a generator's state is invalid")
    bits = BIT_GENERATORS[state["bit_generator"]](0)
    if cls is np.random.Generator:
        bits.state = state
        return np.random.Generator(bits)
    legacy = np.random.RandomState(bits)
    legacy.set_state(state)
    return legacy
