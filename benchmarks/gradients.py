"""Times gradients against the forward run, JAX and Autograd, and prints a Markdown table."""

import timeit
import tracemalloc

import numpy as np

import autograph


def mlp_loss(params, inputs, targets, xp=np):
    hidden = inputs
    for weights, bias in params[:-1]:
        hidden = xp.maximum(hidden @ weights + bias, 0)
    logits = hidden @ params[-1][0] + params[-1][1]
    logits = logits - logits.max(axis=1, keepdims=True)
    return (xp.log(xp.exp(logits).sum(axis=1)) - (logits * targets).sum(axis=1)).mean()


def mlp_arguments(rng):
    sizes = [784, 256, 128, 10]
    params = [
        (rng.normal(0, rows**-0.5, (rows, columns)).astype("f"), np.zeros(columns, "f"))
        for rows, columns in zip(sizes, sizes[1:], strict=False)  # noqa: RUF007
    ]
    return params, rng.random((128, 784), "f"), np.eye(10, dtype="f")[rng.integers(10, size=128)]


def training_step(gradient):
    def step(params, inputs, targets):
        slopes = gradient(params, inputs, targets)
        return [
            (w - 0.01 * dw, b - 0.01 * db) for (w, b), (dw, db) in zip(params, slopes, strict=True)
        ]

    return step


def rnn_loss(params, inputs, targets):
    recurrent, incoming, outgoing = params
    hidden = np.zeros((inputs.shape[1], len(recurrent)), inputs.dtype)
    loss = np.float32(0)
    for step in range(len(inputs)):
        hidden = np.tanh(hidden @ recurrent + inputs[step] @ incoming)
        loss += ((hidden @ outgoing - targets[step]) ** 2).mean()
    return loss


def rnn_loss_by_scan(params, inputs, targets):
    import jax

    def step(hidden, pair):
        hidden = jax.numpy.tanh(hidden @ params[0] + pair[0] @ params[1])
        return hidden, ((hidden @ params[2] - pair[1]) ** 2).mean()

    start = jax.numpy.zeros((inputs.shape[1], len(params[0])), inputs.dtype)
    return jax.lax.scan(step, start, (inputs, targets))[1].sum()


def rnn_arguments(rng):
    params = tuple(rng.normal(0, 0.1, s).astype("f") for s in ((64, 64), (16, 64), (64, 8)))
    return params, rng.random((100, 32, 16), "f"), rng.random((100, 32, 8), "f")


def oscillator(params, xp=np):
    """A loop over scalars, for as long as the data says."""
    position, speed, time = 1.0, 0.0, 0.0
    while time < 5.0:
        force = -params[0] * xp.sin(position) - params[1] * speed
        speed = speed + 0.001 * force
        position = position + 0.001 * speed
        time = time + 0.001
    return position * position + speed * speed


def item_by_item(x):
    a = np.ones(len(x))
    for i in range(1, len(x)):
        a[i] += 0.5 * a[i - 1] * x[i]
    return (a * a).sum()


def reads_what_it_writes(x):
    """Each trip needs a long stretch of the array that it then overwrites one item of."""
    a = x.copy()
    for i in range(1000, len(x)):
        a[i] = np.tanh(a[i - 1000 : i] @ x[:1000] / 1000)
    return a.sum()


def diffusion(rate):
    u = np.linspace(0, 1, len(rate) + 2) ** 2
    for _ in range(200):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
    return (u * u).sum()


def seconds(fn, *args):
    fn(*args)
    timer = timeit.Timer(lambda: fn(*args))
    once = timer.timeit(1)
    number = max(1, int(0.03 / once))
    return min(timer.repeat(9, number)) / number if once < 0.3 else once


def assert_agree(ours, theirs):
    import jax

    for mine, other in zip(*map(jax.tree.leaves, (ours, theirs)), strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-3, atol=1e-4 * np.abs(other).max())


def by_jax(port, ours, args):
    import jax

    compiled, on_device = jax.jit(port), jax.device_put(args)
    assert_agree(ours(*args), compiled(*on_device))
    return "JAX", seconds(lambda: jax.block_until_ready(compiled(*on_device)))


def by_autograd(ours, args):
    import autograd

    theirs = autograd.grad(lambda params: oscillator(params, autograd.numpy))
    assert_agree(ours(*args), theirs(*args))
    return "Autograd", seconds(theirs, *args)


def peak_megabytes():
    """On the NumPy back end, whose memory Python can trace."""
    gradient = autograph.grad(autograph.function(reads_what_it_writes, backend="numpy"))
    x = np.random.default_rng(0).random(20_000)
    gradient(x)
    tracemalloc.start()
    gradient(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def rows():
    import jax

    rng = np.random.default_rng(0)
    args, step = mlp_arguments(rng), autograph.function(training_step(autograph.grad(mlp_loss)))
    port = training_step(jax.grad(lambda *args: mlp_loss(*args, jax.numpy)))
    yield "MLP training step, 784-256-128-10", mlp_loss, step, args, by_jax(port, step, args)

    args, gradient = rnn_arguments(rng), autograph.grad(rnn_loss)
    rival = by_jax(jax.grad(rnn_loss_by_scan), gradient, args)
    yield "Recurrent network, 100 steps", rnn_loss, gradient, args, rival

    args, gradient = (np.array([2.0, 0.3]),), autograph.grad(oscillator)
    yield (
        "Scalar `while` loop, 5,000 trips",
        oscillator,
        gradient,
        args,
        by_autograd(gradient, args),
    )

    for title, fn, x in (
        ("20,000 items, updated one by one", item_by_item, rng.random(20_000)),
        ("20,000 items, each from the 1,000 before", reads_what_it_writes, rng.random(20_000)),
        ("Diffusion in place, 200 steps", diffusion, rng.random(2000) / 2),
    ):
        yield title, fn, autograph.grad(fn), (x,), None


def main():
    print("| Program | Forward (ms) | Gradient (ms) | Ratio | Rival | Its time (ms) | Speed-up |")
    print("|---|--:|--:|--:|---|--:|--:|")
    for title, fn, gradient, args, rival in rows():
        forward, backward = seconds(autograph.function(fn), *args), seconds(gradient, *args)
        cells = [
            title,
            f"{forward * 1e3:.3f}",
            f"{backward * 1e3:.3f}",
            f"{backward / forward:.1f}",
        ]
        cells += (
            [rival[0], f"{rival[1] * 1e3:.3f}", f"{rival[1] / backward:.1f}"] if rival else [""] * 3
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    print(
        "\nOn the NumPy back end, the gradient of 20,000 items, each from the 1,000 before, peaks"
        f" at {peak_megabytes():.1f} MB. A copy of those 1,000 for each trip would take 152 MB."
    )


if __name__ == "__main__":
    main()
