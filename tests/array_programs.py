"""Random programs of array expressions, views, writes and reductions, as source text.

Every item is a small whole number, NaN aside, so sums are exact in any order and results must match
NumPy's exactly. A statement is tried as it is drawn, and kept only if that remains true.
"""

import warnings

import numpy as np

DTYPES = ["float64", "float64", "float32", "int64", "int16", "uint8", "bool", "complex128"]
SIZES = [1, 2, 3, 3, 4, 5, 7, 19, 40]
UNARY = [
    "-{}", "abs({})", "{} * 2", "{} + 1", "{} ** 2", "np.floor({} / 3)", "{} > 0", "{} // 2",
    "{}.copy()", "np.clip({}, -1, 2)", "{}.astype(np.float32)", "np.zeros_like({})",
    "np.rint(np.tanh({} * 1.0) * 0.9)",
]  # fmt: skip
BINARY = ["{} + {}", "{} - {}", "{} * {}", "np.maximum({}, {})", "{} < {}", "{} == {}"]
REDUCTIONS = ["sum", "sum", "sum", "max", "min", "any", "all", "argmax", "argmin"]
SLICES = [":", ":", ":", "1:", ":-1", "::-1", "::2", "1:-1", "0", "-1", "None, :", ":1"]


class Program:
    def __init__(self, random, long=0):
        """`long`, if given, is the size of one axis."""
        self.random = random
        self.shape = [random.choice(SIZES) for _ in range(random.randint(1, 3))]
        if random.random() < 0.4:
            self.shape[0] = self.shape[-1]
        if long:
            self.shape = [min(size, 7) for size in self.shape]
            self.shape[random.randrange(len(self.shape))] = long
        elif random.random() < 0.05:
            self.shape[0] = 0
        self.dtype = random.choice(DTYPES)
        self.recipes = {name: self._recipe() for name in "abc"}
        self.lines = []
        self.values = dict(zip(self.recipes, self.arguments(), strict=True))
        wanted = random.randint(1, 9)
        for _ in range(60):
            if len(self.lines) < wanted:
                self._try(self._statement())
        names = list(self.values)
        self.results = [name for name in names[3:-1] if random.random() < 0.15] + names[-1:]

    @property
    def source(self):
        body = [*self.lines, f"return {', '.join(self.results)}"]
        return "import numpy as np\n\ndef f(a, b, c):\n" + "".join(f"    {s}\n" for s in body)

    def arguments(self):
        return [_array(*recipe) for recipe in self.recipes.values()]

    def _recipe(self):
        random, shape = self.random, self.shape
        if random.random() < 0.3:
            last_axes = shape[random.randrange(len(shape)) :]
            shape = [1 if random.random() < 0.3 else n for n in last_axes]
        dtype = self.dtype if random.random() < 0.8 else random.choice(DTYPES)
        layout = random.choice(["C"] * 6 + ["F", "inner", "stepped"])
        return tuple(shape), dtype, layout, random.random() < 0.1, random.randrange(100)

    def _name(self):
        names = list(self.values)
        return self.random.choice(names[-2:] if self.random.random() < 0.6 else names)

    def _operand(self, plain=0.65):
        name, random = self._name(), self.random
        ndim = np.ndim(self.values[name])
        if not ndim or random.random() < plain:
            return name
        if random.random() < 0.2:
            return f"{name}.T"
        return f"{name}[{', '.join(random.choice(SLICES) for _ in range(ndim))}]"

    def _statement(self):
        random, new = self.random, f"t{len(self.values)}"
        first, second = self._operand(), self._operand()
        kind = random.random()
        if kind < 0.18:
            return f"{new} = {random.choice(UNARY).format(first)}"
        if kind < 0.48:
            return f"{new} = {random.choice(BINARY).format(first, second)}"
        if kind < 0.70:
            axis = random.choice([None, 0, 1, -1, -1, -1, (0, 1), (0, 2), (1, 2)])
            keepdims = random.random() < 0.5
            return f"{new} = {first}.{random.choice(REDUCTIONS)}({axis}, keepdims={keepdims})"
        target = self._operand(plain=0.3)
        if kind < 0.78:
            return f"{target} {random.choice('+-*')}= {second}"
        if kind < 0.86:
            return f"{target}[...] = {random.choice([second, second + ' + ' + first, '1'])}"
        mask, shift = f"{second} > 0", random.randint(-2, 2)
        return random.choice([
            f"{new} = np.roll({first}, {shift}, -1) + np.roll(np.roll({second}, 2, 0), 1, -1)",
            f"{first} += np.roll({first}, {shift}, {random.choice([0, -1])})",
            f"{new} = np.where({mask}, {first}, {target})",
            f"{new} = ({first}[{mask}] * 2).sum() + len({first}[{mask}])",
            f"{first}[{mask}] = 2",
            f"{first}[{mask}] += {second}[{mask}]",
            f"{new} = {first} + np.arange({first}.shape[-1])",
            f"{new} = np.full({first}.shape, 2.0) * {first}.shape[0]",
            f"{new} = ({first} * 2) @ {second}[0]",
        ])  # fmt: skip

    def _try(self, statement):
        values = dict(zip(self.recipes, self.arguments(), strict=True))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                exec("\n".join([*self.lines, statement]), {"np": np}, values)
        except (AttributeError, IndexError, OverflowError, TypeError, ValueError, Warning):
            return
        if all(map(_is_exact, values.values())):
            self.lines.append(statement)
            self.values = values


def _is_exact(value):
    array = np.asarray(value)
    if array.size > 2_000_000 or array.dtype == np.float16:
        return False
    items = np.nan_to_num(array.astype(complex))
    return np.abs(items).sum() < 2**22 and (items == np.rint(items)).all()


def _array(shape, dtype, layout, has_nan, seed):
    rng = np.random.default_rng(seed)
    room = {"inner": [n + 2 for n in shape], "stepped": [2 * n for n in shape]}.get(layout, shape)
    items = rng.integers(-3, 4, room)
    if "complex" in dtype:
        items = items + 1j * rng.integers(-2, 3, room)
    array = items.astype(dtype, order="F" if layout == "F" else "C")
    if has_nan and "float" in dtype:
        array[rng.random(room) < 0.05] = np.nan
    part = {"inner": slice(1, -1), "stepped": slice(None, None, -2)}.get(layout, slice(None))
    return array[(part,) * len(shape)]
