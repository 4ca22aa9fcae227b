"""The structures that generated code, the support library and Python all read.

Every field is one 8-byte word, and no two structures share a field name.
"""

import enum

import numpy as np

WORD = 8
POOLED_OWNERS = 12
SMALL_STEP = 64
SMALL_BYTES = 1024
LARGE_BYTES = 128 * 1024
RESTING_SLOTS = 16
RESTING_BYTES = 64 * 2**20
IMMORTAL = 2**62
"""A count that never falls to zero, not even if threads race on it."""

OWNER = (
    "count",
    "kind",
    "object",  # The Python object that this owner stands for, once there is one.
    "memory",  # A Python object that keeps the buffer alive, if only views of it were boxed.
    "capacity",  # In bytes for a buffer, in items for a list.
    "data",  # Memory to free. It is null once a Python object has taken it over.
    "link",  # The parent of a view, or the next in a free list.
    "older",  # Chains all the owners of a call.
    "length",
    "stride",
)
STACK_OWNER_BYTES = 48
"""An owner on the stack ends after `capacity`, and its items follow at this offset."""

HELD_LOCKS = 4
OLDER_LOCKS_BYTES = WORD * (HELD_LOCKS - 1)

CALL = (
    "thread",  # The saved thread state, or null while the GIL is held.
    "stamp",  # When the GIL last changed hands, or 0.
    "error",
    "lock",  # The newest of the generators' locks that the call holds. The last place stays null.
    *(f"older_lock_{place}" for place in range(HELD_LOCKS)),
    "sites",
    "allocated",  # The owner of the buffer that `allocate` last returned.
    "newest",
    "owner_count",
    "spare",
    "medium",
    "large",
    "small",  # One free list for each multiple of SMALL_STEP. The pooled owners follow.
)
CALL_HEAD_BYTES = WORD * (len(CALL) + SMALL_BYTES // SMALL_STEP)
CALL_BYTES = CALL_HEAD_BYTES + POOLED_OWNERS * WORD * len(OWNER)

LAYOUT = (
    "form",
    "words",  # The size of its record.
    "class",  # The exact class, or null for any. For a constant, the object itself.
    "test",  # A Python predicate that may accept an object of another class.
    "traits",
    "dtype",
    "itemsize",
    "element",
    "ndim",
    "axes",  # The sizes, -1 where unknown, and then the axes from the innermost out.
)
SITE = (
    "kernel",  # None raises the operand, or calls the site if that is no exception.
    "site",
    "frames",  # The traceback for an error that has none, or None to ask the site.
    "sent_count",
    "received_count",
    "layouts",
)
ARRAY_RECORD = ("owner", "items", "writeable", "sizes")
"""The sizes are followed by the strides. Generated code skips the words that the type implies."""

_FOREIGN = {
    "ob_type": 1,
    "scalar_value": 2,
    "tuple_size": 2,
    "array_data": 2,
    "array_ndim": 3,
    "array_shape": 4,
    "array_strides": 5,
    "array_dtype": 7,
    "array_flags": 8,
    "array_allocator": 11,
}

OFFSETS = {
    **{name: WORD * place for name, place in _FOREIGN.items()},
    **{
        name: WORD * place
        for structure in (OWNER, CALL, LAYOUT, SITE, ARRAY_RECORD)
        for place, name in enumerate(structure)
    },
    "pool": CALL_HEAD_BYTES,
    "tuple_items": tuple.__basicsize__,
}


class OwnerKind(enum.IntEnum):
    BUFFER = 0
    """Heap memory or a Python object."""
    VIEW = 1
    LIST = 2
    LIST_OF_OWNERS = 3
    STACK = 4
    UNDEFINED = 5


class Form(enum.IntEnum):
    """How a layout's values are held."""

    OBJECT = 0
    BOOL = 1
    INT = 2
    FLOAT = 3
    COMPLEX = 4
    SCALAR = 5
    ARRAY = 6
    LIST = 7
    CONSTANT = 8


class Trait(enum.IntFlag):
    IDENTITY = 1
    """The value's owner stands for this very value, so it remembers the value's object."""
    CONTIGUOUS = 2
    ORDERED = 4
    WRITEABLE = 8
    EXCLUSIVE = 16
    """An input that must overlap nothing."""


class Misfit(enum.IntFlag):
    """Why an object could not be unboxed."""

    TYPE = 1
    VALUE = 2
    MEMORY = 4


def table(words: list[int]) -> np.ndarray:
    return np.array(words, np.int64)


def address_of(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])
