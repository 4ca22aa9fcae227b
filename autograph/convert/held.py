"""What observed code uses where an expression stays Python and no variable can hold a part."""

from typing import Any

from autograph.convert.observer import Observer


class Held:
    """A value whose truth and comparisons go to the observer.

    `a or b` becomes `(Held(T, a) or Held(T, b)).value`, and `a < b in c` becomes
    `(Held(T, a) < Held(T, b, "lt") < Held(T, c, "in_")).value`, so Python still short-circuits.
    """

    def __init__(self, observer: Observer, value: Any, comparison: str = "") -> None:
        self._observer = observer
        self._comparison = comparison
        self.value = value

    def __bool__(self) -> bool:
        return self._observer.truth(self.value)

    def __lt__(self, right: "Held") -> "Held":
        outcome = self._observer.operate(right._comparison, self.value, right.value)
        return Held(self._observer, outcome)

    def stored(self, name: str) -> Any:
        """`(name := value)`, for a name outside the root."""
        self._observer.outer[name] = self.value
        return self.value
