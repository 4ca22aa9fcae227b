"""What the cases share."""

import numpy as np


def floats(*values):
    return np.array(values, dtype=np.float64)


def ints(*values):
    return np.array(values, dtype=np.int64)


def outcome(expected, f, *args):
    """f(*args), or the name of the exception when it is of the expected class."""
    try:
        return f(*args)
    except expected as error:
        return type(error).__name__
