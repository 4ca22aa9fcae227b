"""The workloads rewritten for JAX, with `lax` control flow."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)


@jax.jit
def jx_edit_distance(a, b):
    def row(prev, item):
        i, ai = item

        def cell(left, inputs):
            diag, up, bj = inputs
            value = jnp.where(ai == bj, diag, 1 + jnp.minimum(jnp.minimum(up, left), diag))
            return value, value

        _, values = lax.scan(cell, i, (prev[:-1], prev[1:], b))
        return jnp.concatenate([i[None], values]), None

    return lax.scan(row, jnp.arange(len(b) + 1), (jnp.arange(1, len(a) + 1), a))[0][-1]


@jax.jit
def jx_mandelbrot(xs, ys, max_iter):
    c = xs[None, :] + 1j * ys[:, None]

    def step(k, state):
        z, counts = state
        z = jnp.where(counts == max_iter, z * z + c, z)
        return z, jnp.where((counts == max_iter) & (z.real**2 + z.imag**2 > 4.0), k, counts)

    return lax.fori_loop(0, max_iter, step, (jnp.zeros_like(c), jnp.full(c.shape, max_iter)))[1]


@jax.jit
def jx_backtest_scan(prices, fast, slow, stop_loss, take_profit, fee):
    def step(state, price):
        cash, shares, ema_fast, ema_slow, entry, peak = state
        was_below = ema_fast <= ema_slow
        ema_fast += 2 / (fast + 1) * (price - ema_fast)
        ema_slow += 2 / (slow + 1) * (price - ema_slow)
        held = shares > 0
        peak = jnp.where(held, jnp.maximum(peak, price), peak)
        sell = held & ((price < peak * (1 - stop_loss)) | (price > entry * (1 + take_profit)))
        buy = ~held & was_below & (ema_fast > ema_slow)
        cash, shares = (
            jnp.where(sell, shares * price * (1 - fee), jnp.where(buy, 0.0, cash)),
            jnp.where(buy, cash * (1 - fee) / price, jnp.where(sell, 0.0, shares)),
        )
        entry, peak = jnp.where(buy, price, entry), jnp.where(buy, price, peak)
        return (cash, shares, ema_fast, ema_slow, entry, peak), (cash + shares * price, sell, entry)

    return lax.scan(step, (1.0, 0.0, prices[0], prices[0], 0.0, 0.0), prices)[1]


def jx_backtest(prices, fast, slow, stop_loss, take_profit, fee=1e-4):
    equity, sold, entry = map(
        np.asarray, jx_backtest_scan(prices, fast, slow, stop_loss, take_profit, fee)
    )
    return equity, np.log(prices[sold] / entry[sold])


@partial(jax.jit, static_argnums=1)
def jx_connected_components(edges, n):
    def halve(state):
        parent, i = state
        parent = parent.at[i].set(parent[parent[i]])
        return parent, parent[i]

    def find(parent, i):
        return lax.while_loop(lambda s: s[0][s[1]] != s[1], halve, (parent, i))

    def union(state, edge):
        parent, size, count = state
        parent, ru = find(parent, edge[0])
        parent, rv = find(parent, edge[1])

        def link(state):
            parent, size, big, small, _ = state
            return parent.at[small].set(big), size.at[big].add(size[small]), big, small, False

        # A loop of zero or one trips instead of a branch, so that XLA updates the arrays in place.
        swap = size[ru] < size[rv]
        start = parent, size, jnp.where(swap, rv, ru), jnp.where(swap, ru, rv), ru != rv
        parent, size, *_ = lax.while_loop(lambda s: s[4], link, start)
        return (parent, size, count - (ru != rv)), None

    (parent, _, count), _ = lax.scan(union, (jnp.arange(n), jnp.ones(n, dtype=int), n), edges)
    return lax.while_loop(lambda p: (p[p] != p).any(), lambda p: p[p], parent), count


def jx_seir_rhs(t, y, params):
    s, e, i, r = y
    beta, sigma, gamma, waning = params
    infections = beta * (1 + 0.05 * jnp.cos(2 * jnp.pi * t / 365)) * s * i
    return jnp.array(
        [
            waning * r - infections,
            infections - sigma * e,
            sigma * e - gamma * i,
            gamma * i - waning * r,
        ]
    )


@jax.jit
def jx_adaptive_rk(y0, params, t_end, tol):
    def step(state):
        t, h, y, k1, steps = state
        h = jnp.minimum(h, t_end - t)
        k2 = jx_seir_rhs(t + h / 2, y + h / 2 * k1, params)
        k3 = jx_seir_rhs(t + 3 * h / 4, y + 3 * h / 4 * k2, params)
        y_new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        k4 = jx_seir_rhs(t + h, y_new, params)
        err = jnp.linalg.norm(h * (-5 * k1 / 72 + k2 / 12 + k3 / 9 - k4 / 8)) / tol
        ok = err <= 1
        return (
            jnp.where(ok, t + h, t),
            h * jnp.clip(0.9 * (err + 1e-12) ** (-1 / 3), 0.2, 4.0),
            jnp.where(ok, y_new, y),
            jnp.where(ok, k4, k1),
            steps + ok,
        )

    start = (0.0, 0.1, y0, jx_seir_rhs(0.0, y0, params), 0)
    _, _, y, _, steps = lax.while_loop(lambda state: state[0] < t_end, step, start)
    return y, steps


@jax.jit
def jx_kalman_filter(zs, F, H, Q, R):
    n = F.shape[0]

    def update(x, P, loglik, z):
        resid = z - H @ x
        S = H @ P @ H.T + R
        S_inv = jnp.linalg.inv(S)
        K = P @ H.T @ S_inv
        loglik -= 0.5 * (resid @ S_inv @ resid + jnp.log(jnp.linalg.det(2 * jnp.pi * S)))
        return x + K @ resid, (jnp.eye(n) - K @ H) @ P, loglik

    def step(state, z):
        x, P, loglik = state
        state = lax.cond(
            jnp.isnan(z).any(), lambda *a: a[:3], update, F @ x, F @ P @ F.T + Q, loglik, z
        )
        return state, state[0]

    (_, _, loglik), means = lax.scan(step, (jnp.zeros(n), jnp.eye(n), jnp.zeros(())), zs)
    return means, loglik


@partial(jax.jit, static_argnums=3)
def jx_gru_decode(params, states, eos, max_len):
    def step(state):
        t, token, h, tokens, score = state
        xr, xz, xn = jnp.split(params["Wx"] @ params["embed"][token] + params["b"], 3)
        hr, hz, hn = jnp.split(params["Wh"] @ h, 3)
        r, z = jax.nn.sigmoid(xr + hr), jax.nn.sigmoid(xz + hz)
        h = (1 - z) * jnp.tanh(xn + r * hn) + z * h
        logits = params["Wo"] @ h
        token = jnp.argmax(logits)
        score -= jnp.log(jnp.sum(jnp.exp(logits - logits[token])))
        return t + 1, token, h, tokens.at[t].set(token), score

    def decode(h):
        def running(state):
            return (state[0] < max_len) & ((state[0] == 0) | (state[1] != eos))

        return lax.while_loop(running, step, (0, 0, h, jnp.full(max_len, -1), 0.0))[3:]

    return lax.map(decode, states)


@jax.jit
def jx_hmc_scan(X, y, n_leapfrog, step, momenta, uniforms):
    def energy(q):
        logits = X @ q
        return jnp.sum(jnp.logaddexp(0, logits) - y * logits) + 0.5 * q @ q

    def energy_grad(q):
        return X.T @ (jax.nn.sigmoid(X @ q) - y) + q

    def leapfrog(_, state):
        q, p, grad = state
        p = p - 0.5 * step * grad
        q = q + step * p
        grad = energy_grad(q)
        return q, p - 0.5 * step * grad, grad

    def draw(current, noise):
        p0, u = noise
        q, p, _ = lax.fori_loop(0, n_leapfrog, leapfrog, (current, p0, energy_grad(current)))
        accept = jnp.log(u) < (energy(current) + 0.5 * p0 @ p0) - (energy(q) + 0.5 * p @ p)
        current = jnp.where(accept, q, current)
        return current, (current, accept)

    _, (samples, accepted) = lax.scan(draw, jnp.zeros(X.shape[1]), (momenta, uniforms))
    return samples, accepted.sum() / len(accepted)


def jx_hmc(X, y, n_samples, n_leapfrog, step, rng):
    # Draw on the host, in the original order, to keep the Generator's stream.
    momenta, uniforms = zip(
        *[(rng.standard_normal(X.shape[1]), rng.random()) for _ in range(n_samples)], strict=True
    )
    return jx_hmc_scan(X, y, n_leapfrog, step, np.array(momenta), np.array(uniforms))


def jx_norm_pdf(x):
    return jnp.exp(-0.5 * x**2) / math.sqrt(2 * math.pi)


def jx_norm_cdf(x):
    k = 1 / (1 + 0.2316419 * jnp.abs(x))
    poly = k * (
        0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
    )
    tail = jx_norm_pdf(x) * poly
    return jnp.where(x > 0, 1 - tail, tail)


@jax.jit
def jx_black_scholes(spot, strike, expiry, vol, is_call, rate):
    sign = jnp.where(is_call, 1.0, -1.0)
    total_vol = vol * jnp.sqrt(expiry)
    d1 = (jnp.log(spot / strike) + (rate + 0.5 * vol**2) * expiry) / total_vol
    d2 = d1 - total_vol
    delta = sign * jx_norm_cdf(sign * d1)
    price = spot * delta - sign * strike * jnp.exp(-rate * expiry) * jx_norm_cdf(sign * d2)
    return price, delta, spot * jx_norm_pdf(d1) * jnp.sqrt(expiry)


@jax.jit
def jx_heat_steady_state(u0, source, tol, max_steps):
    def step(state):
        u, n, _ = state
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        change = 0.2 * (laplacian + source[1:-1, 1:-1])
        return u + jnp.pad(change, 1), n + 1, jnp.abs(change).max()

    return lax.while_loop(lambda s: (s[1] < max_steps) & (s[2] >= tol), step, (u0, 0, jnp.inf))[:2]


@jax.jit
def jx_norm_gelu_softmax(x, residual, gain, bias):
    x = x + residual
    x = (x - x.mean(axis=-1, keepdims=True)) / jnp.sqrt(
        x.var(axis=-1, keepdims=True) + 1e-5
    ) * gain + bias
    return jax.nn.softmax(jax.nn.gelu(x))


@jax.jit
def jx_nbody(pos, vel, mass, dt, n_steps):
    def accelerations(pos):
        diff = pos[None, :, :] - pos[:, None, :]
        inv_r3 = (jnp.sum(diff**2, axis=-1) + 0.1**2) ** -1.5
        return jnp.sum(diff * (mass * inv_r3)[:, :, None], axis=1)

    def step(_, state):
        pos, vel, acc = state
        vel = vel + 0.5 * dt * acc
        pos = pos + dt * vel
        acc = accelerations(pos)
        return pos, vel + 0.5 * dt * acc, acc

    return lax.fori_loop(0, n_steps, step, (pos, vel, accelerations(pos)))[:2]


@partial(jax.jit, static_argnums=(5, 6))
def jx_train_mlp(X, labels, W1, W2, lr, epochs, batch_size):
    # scan needs equal batches, so batch_size must divide len(X).
    batches = X.reshape(-1, batch_size, X.shape[1]), labels.reshape(-1, batch_size)

    def step(params, batch):
        (W1, b1, W2, b2), (xb, yb) = params, batch
        rows = jnp.arange(batch_size)
        hidden = jnp.tanh(xb @ W1 + b1)
        probs = jax.nn.softmax(hidden @ W2 + b2)
        d_logits = probs.at[rows, yb].add(-1) / batch_size
        d_hidden = d_logits @ W2.T * (1 - hidden**2)
        params = (
            W1 - lr * (xb.T @ d_hidden),
            b1 - lr * d_hidden.sum(axis=0),
            W2 - lr * (hidden.T @ d_logits),
            b2 - lr * d_logits.sum(axis=0),
        )
        return params, -jnp.log(probs[rows, yb]).mean()

    params = W1, jnp.zeros(W1.shape[1]), W2, jnp.zeros(W2.shape[1])
    params, losses = lax.scan(lambda p, _: lax.scan(step, p, batches), params, length=epochs)
    return (*params, losses.ravel())


@jax.jit
def jx_conjugate_gradient(A, b, tol=1e-8, max_iter=500):
    def running(state):
        return (jnp.sqrt(state[3]) > tol * jnp.linalg.norm(b)) & (state[4] < max_iter)

    def step(state):
        x, r, p, rs, iterations = state
        Ap = A @ p
        alpha = rs / (p @ Ap)
        r = r - alpha * Ap
        rs_new = r @ r
        return x + alpha * p, r, r + rs_new / rs * p, rs_new, iterations + 1

    x = jnp.zeros_like(b)
    r = b - A @ x
    x, _, _, _, iterations = lax.while_loop(running, step, (x, r, r, r @ r, 0))
    return x, iterations


@partial(jax.jit, static_argnums=1)
def jx_kmeans(X, k, max_iter):
    sq_norms = (X**2).sum(axis=1)

    def step(state):
        centers, labels, _, it, _ = state
        dist = sq_norms[:, None] - 2 * (X @ centers.T) + (centers**2).sum(axis=1)
        new_labels = dist.argmin(axis=1)
        counts = jnp.bincount(new_labels, length=k)[:, None]
        centers = jnp.where(counts > 0, jax.ops.segment_sum(X, new_labels, k) / counts, centers)
        return centers, new_labels, dist.min(axis=1).sum(), it + 1, (new_labels != labels).any()

    start = X[:k], jnp.full(len(X), -1), 0.0, 0, True
    return lax.while_loop(lambda s: (s[3] < max_iter) & s[4], step, start)[:3]


@partial(jax.jit, static_argnums=(5, 6))
def jx_attention_block(x, Wq, Wk, Wv, Wo, n_heads, causal=True):
    batch, seq, dim = x.shape
    head_dim = dim // n_heads
    q, k, v = (
        (x @ W).reshape(batch, seq, n_heads, head_dim).transpose(0, 2, 1, 3) for W in (Wq, Wk, Wv)
    )
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(head_dim)
    if causal:
        scores = jnp.where(jnp.tril(jnp.ones((seq, seq), dtype=bool)), scores, -jnp.inf)
    return x + (jax.nn.softmax(scores) @ v).transpose(0, 2, 1, 3).reshape(batch, seq, dim) @ Wo


PORTS = {
    "edit_distance": jx_edit_distance,
    "mandelbrot": jx_mandelbrot,
    "backtest": jx_backtest,
    "connected_components": jx_connected_components,
    "adaptive_rk": jx_adaptive_rk,
    "kalman_filter": jx_kalman_filter,
    "gru_decode": jx_gru_decode,
    "hmc": jx_hmc,
    "black_scholes": jx_black_scholes,
    "heat_steady_state": jx_heat_steady_state,
    "norm_gelu_softmax": jx_norm_gelu_softmax,
    "nbody": jx_nbody,
    "train_mlp": jx_train_mlp,
    "conjugate_gradient": jx_conjugate_gradient,
    "kmeans": jx_kmeans,
    "attention_block": jx_attention_block,
}
