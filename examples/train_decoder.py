"""Trains a recurrent decoder to spell the names of the digits, and to stop when it is done.

Each word takes its own number of steps: the loss leaves its loop at the end mark, and so does the
decoder. Training stops early too, as soon as every word comes out right.
"""

import numpy as np

import autograph

WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
LETTERS = "." + "".join(sorted(set("".join(WORDS))))
END, LONGEST, WIDTH = 0, 12, 24


def advance(model, hidden, letter):
    hidden = np.tanh(model["recurrent"] @ hidden + model["letters"][letter])
    return hidden, model["output"] @ hidden


def surprise(model, spellings):
    total = 0.0
    for digit in range(len(spellings)):
        hidden, previous = model["digits"][digit], np.intp(END)
        for letter in spellings[digit]:
            hidden, logits = advance(model, hidden, previous)
            total += np.log(np.exp(logits).sum()) - logits[letter]
            if letter == END:
                break
            previous = letter
    return total / len(spellings)


@autograph.function
def train(model, spellings, steps):
    loss = 0.0
    for _ in range(steps):
        loss, slopes = autograph.value_and_grad(surprise)(model, spellings)
        for name in model:
            model[name] -= 0.1 * slopes[name]
    return loss


@autograph.function
def decode(model, digit):
    hidden, letter, letters = model["digits"][digit], np.intp(END), []
    while len(letters) < LONGEST:
        hidden, logits = advance(model, hidden, letter)
        letter = logits.argmax()
        if letter == END:
            break
        letters.append(letter)
    return letters


def main():
    rng = np.random.default_rng(0)
    rows = {
        "digits": len(WORDS),
        "letters": len(LETTERS),
        "recurrent": WIDTH,
        "output": len(LETTERS),
    }
    model = {name: rng.normal(0, 0.2, (count, WIDTH)) for name, count in rows.items()}
    spellings = np.array([[LETTERS.index(c) for c in word.ljust(LONGEST, ".")] for word in WORDS])
    for steps in range(20, 1001, 20):
        loss = train(model, spellings, 20)
        spelled = (decode(model, digit) for digit in np.arange(len(WORDS)))
        words = tuple("".join(LETTERS[letter] for letter in letters) for letters in spelled)
        print(f"step {steps:4}  loss {loss:7.4f}  {' '.join(words)}")
        if words == WORDS:
            break
    return words


if __name__ == "__main__":
    main()
