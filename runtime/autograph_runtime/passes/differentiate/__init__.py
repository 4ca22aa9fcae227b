"""Reverse-mode differentiation. The result is ordinary nodes, which any pass may work on again.

    %y = for(0, %n, 1, %x)                  %tape = list_new()
      body(%i, %p):                         %y = for(0, %n, 1, %x)
        yield True, sin(%p)        ->         body(%i, %p):
                                                list_append(%tape, %p)
                                                yield True, sin(%p)
                                            %dx = for(%n - 1, -1, -1, 1.0)
                                              body(%i, %g):
                                                %q = list_pop(%tape, -1)
                                                yield True, multiply(%g, cos(%q))

`storage` and `activity` find what needs a cotangent. `reverse` walks the steps backwards and
applies the `rules`, asking `forward` for whatever it needs kept.
"""

from autograph_runtime.passes.differentiate import rules
from autograph_runtime.passes.differentiate.region import CustomCall
from autograph_runtime.passes.differentiate.registry import FLAT, RULES, rule_for
from autograph_runtime.passes.differentiate.transform import Derivative, differentiate

__all__ = ["FLAT", "RULES", "CustomCall", "Derivative", "differentiate", "rule_for", "rules"]
