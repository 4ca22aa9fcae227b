"""Random nests of control flow, which test jumps and liveness together."""

import random

import pytest

PRELUDE = """
class Manager:
    def __init__(self, mode): self.mode = mode
    def __enter__(self): return self.mode
    def __exit__(self, kind, error, traceback):
        print("exit", kind)
        if self.mode == 2: raise KeyError
        return self.mode == 1

def coins(state):
    def toss(sides=2):
        nonlocal state
        state = (state * 1103515245 + 12345) % 2**31
        return (state >> 16) % sides
    return toss
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_generator = self.random.random() < 0.15

    def name(self):
        return self.random.choice("abcd")

    def value(self, depth=2):
        forms = ["{name}", "toss()", "toss(3)"]
        if depth:
            forms += ["({} and {})", "({} or {})", "({} if {} else {})", "({} < {} <= {})"]
            forms += [
                "({name} := {})",
                "(not {})",
                "toss()",
                "sum([k + {} for k in range(toss(3))])",
            ]
        parts = [self.value(depth - 1) for _ in range(3)] if depth else []
        return self.random.choice(forms).format(*parts, name=self.name())

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3)
        return ["    " + line for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        if depth and self.random.random() < 0.6:
            compound = self.random.choice([self.branch, self.branch, self.loop, self.guarded])
            return compound(depth - 1, in_loop)
        name, value = self.name(), self.value()
        forms = [f"{name} = {value}", f"{name} = toss(9)", f"print({value})"] * 4
        forms += [f"{name} += 1", f"return {value}", "raise KeyError", f"del {name}"]
        forms += ["break", "continue"] * 2 * in_loop + [f"yield {value}"] * 3 * self.is_generator
        return [self.random.choice(forms)]

    def optional(self, header, depth, in_loop):
        return [header, *self.block(depth, in_loop)] if self.random.random() < 0.4 else []

    def branch(self, depth, in_loop):
        body = self.block(depth, in_loop)
        return [f"if {self.value()}:", *body, *self.optional("else:", depth, in_loop)]

    def loop(self, depth, in_loop):
        header = self.random.choice([f"for {self.name()} in range(toss(4)):", "while toss(3):"])
        return [header, *self.block(depth, True), *self.optional("else:", depth, in_loop)]

    def guarded(self, depth, in_loop):
        body = self.block(depth, in_loop)
        if self.random.random() < 0.4:
            return [f"with Manager(toss(3)) as {self.name()}:", *body]
        kind = self.random.choice(["KeyError", "UnboundLocalError", "Exception as error"])
        lines = ["try:", *body, f"except {kind}:", *self.block(depth, in_loop)]
        lines += self.optional("else:", depth, in_loop)
        return lines + self.optional("finally:", 0, in_loop)

    def function(self, name):
        opening = "    toss = coins(seed); a = b = c = 1"
        body = self.block(3, False) + self.block(2, False)
        return "\n".join([f"def {name}(seed, d):", opening, *body, ""])


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("seed", range(60))
def test_random_program(seed, assert_parity, load_module):
    # In Python 3.11 a comprehension reads an unset local as a free variable, with another error.
    source = Writer(seed).function("program")
    if "sum([" in source:
        source = "\n".join(line.replace("del ", "print(0); ") for line in source.split("\n"))
    assert_parity(load_module(PRELUDE + source).program, *[(state, 0) for state in range(12)])
