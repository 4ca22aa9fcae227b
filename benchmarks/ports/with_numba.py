"""The workloads with the fewest changes that Numba compiles."""

import math
from collections import namedtuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

import workloads as w

for helper in (
    w.find_root,
    w.seir_rhs,
    w.sigmoid,
    w.logistic_energy,
    w.logistic_energy_grad,
    w.norm_pdf,
    w.norm_cdf,
    w.accelerations,
):
    register_jitable(helper)


@njit
def nb_edit_distance(a, b):
    n, m = len(a), len(b)
    table = np.zeros((n + 1, m + 1), dtype=np.int64)
    table[:, 0] = np.arange(n + 1)
    table[0, :] = np.arange(m + 1)
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            if a[i - 1] == b[j - 1]:
                table[i, j] = table[i - 1, j - 1]
            else:
                table[i, j] = 1 + min(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1])
    return table[n, m]


@njit
def nb_connected_components(edges, n):
    parent = np.arange(n)
    size = np.ones(n, dtype=np.int64)
    count = n
    for u, v in edges:
        ru, rv = w.find_root(parent, u), w.find_root(parent, v)
        if ru == rv:
            continue
        if size[ru] < size[rv]:
            ru, rv = rv, ru
        parent[rv] = ru
        size[ru] += size[rv]
        count -= 1
    return np.array([w.find_root(parent, i) for i in range(n)]), count


GruParams = namedtuple("GruParams", "embed Wx Wh b Wo")


@njit
def nb_gru_cell(params, x, h):
    xr, xz, xn = np.split(params.Wx @ x + params.b, 3)
    hr, hz, hn = np.split(params.Wh @ h, 3)
    r, z = w.sigmoid(xr + hr), w.sigmoid(xz + hz)
    return (1 - z) * np.tanh(xn + r * hn) + z * h


@njit
def nb_gru_loop(params, states, eos, max_len):
    tokens = np.full((len(states), max_len), -1)
    scores = np.zeros(len(states))
    for s, h in enumerate(states):
        token = 0
        for t in range(max_len):
            h = nb_gru_cell(params, params.embed[token], h)
            logits = params.Wo @ h
            token = int(np.argmax(logits))
            tokens[s, t] = token
            scores[s] -= np.log(np.sum(np.exp(logits - logits[token])))
            if token == eos:
                break
    return tokens, scores


def nb_gru_decode(params, states, eos, max_len):
    return nb_gru_loop(GruParams(**params), states, eos, max_len)


@njit
def nb_hmc(X, y, n_samples, n_leapfrog, step, rng):
    current = np.zeros(X.shape[1])
    samples = np.empty((n_samples, current.size))
    accepted = 0
    for s in range(n_samples):
        p = rng.standard_normal(current.size)
        start = w.logistic_energy(current, X, y) + 0.5 * p @ p
        q = current.copy()
        grad = w.logistic_energy_grad(q, X, y)
        for _ in range(n_leapfrog):
            p -= 0.5 * step * grad
            q += step * p
            grad = w.logistic_energy_grad(q, X, y)
            p -= 0.5 * step * grad
        end = w.logistic_energy(q, X, y) + 0.5 * p @ p
        if np.log(rng.random()) < start - end:
            current = q
            accepted += 1
        samples[s] = current
    return samples, accepted / n_samples


@njit
def nb_softmax_rows(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        e = np.exp(x[i] - x[i].max())
        out[i] = e / e.sum()
    return out


@njit
def nb_norm_gelu_softmax(x, residual, gain, bias):
    f = np.float32
    rows = (x + residual).reshape(-1, x.shape[-1])
    for i in range(len(rows)):
        row = rows[i]
        h = (row - f(row.mean())) / f(np.sqrt(row.var() + 1e-5)) * gain + bias
        rows[i] = (
            f(0.5) * h * (f(1) + np.tanh(f(math.sqrt(2 / math.pi)) * (h + f(0.044715) * h * h * h)))
        )
    return nb_softmax_rows(rows).reshape(x.shape)


@njit
def nb_train_mlp(X, labels, W1, W2, lr, epochs, batch_size):
    W1, W2 = W1.copy(), W2.copy()
    b1, b2 = np.zeros(W1.shape[1]), np.zeros(W2.shape[1])
    losses = []
    for _ in range(epochs):
        for start in range(0, len(X), batch_size):
            xb, yb = X[start : start + batch_size], labels[start : start + batch_size]
            hidden = np.tanh(xb @ W1 + b1)
            probs = nb_softmax_rows(hidden @ W2 + b2)
            loss = 0.0
            for i in range(len(xb)):
                loss -= np.log(probs[i, yb[i]])
                probs[i, yb[i]] -= 1
            losses.append(loss / len(xb))
            d_logits = probs / len(xb)
            d_hidden = d_logits @ W2.T * (1 - hidden**2)
            W2 -= lr * (hidden.T @ d_logits)
            b2 -= lr * d_logits.sum(axis=0)
            W1 -= lr * (xb.T @ d_hidden)
            b1 -= lr * d_hidden.sum(axis=0)
    return W1, b1, W2, b2, np.array(losses)


@njit
def nb_kmeans(X, k, max_iter):
    centers = X[:k].copy()
    labels = np.full(len(X), -1)
    sq_norms = (X**2).sum(axis=1)
    for _ in range(max_iter):
        dist = sq_norms[:, None] - 2 * (X @ centers.T) + (centers**2).sum(axis=1)
        new_labels = dist.argmin(axis=1)
        if np.array_equal(new_labels, labels):
            break
        labels = new_labels
        for j in range(k):
            members = X[labels == j]
            if len(members) > 0:
                centers[j] = members.sum(axis=0) / len(members)
    return centers, labels, sum([row.min() for row in dist])


@njit
def nb_attention_block(x, Wq, Wk, Wv, Wo, n_heads, causal=True):
    batch, seq, dim = x.shape
    head_dim = dim // n_heads
    flat = x.reshape(batch * seq, dim)
    q, k, v = flat @ Wq, flat @ Wk, flat @ Wv
    context = np.empty_like(flat)
    for b in range(batch):
        for h in range(n_heads):
            rows, cols = slice(b * seq, (b + 1) * seq), slice(h * head_dim, (h + 1) * head_dim)
            scores = q[rows, cols].copy() @ k[rows, cols].copy().T / np.float32(math.sqrt(head_dim))
            if causal:
                for i in range(seq):
                    scores[i, i + 1 :] = -np.inf
            context[rows, cols] = nb_softmax_rows(scores) @ v[rows, cols].copy()
    return x + (context @ Wo).reshape(x.shape)


PORTS = {
    "edit_distance": nb_edit_distance,
    "mandelbrot": njit(w.mandelbrot),
    "backtest": njit(w.backtest),
    "connected_components": nb_connected_components,
    "adaptive_rk": njit(w.adaptive_rk),
    "kalman_filter": njit(w.kalman_filter),
    "gru_decode": nb_gru_decode,
    "hmc": nb_hmc,
    "black_scholes": njit(w.black_scholes),
    "heat_steady_state": njit(w.heat_steady_state),
    "norm_gelu_softmax": nb_norm_gelu_softmax,
    "nbody": njit(w.nbody),
    "train_mlp": nb_train_mlp,
    "conjugate_gradient": njit(w.conjugate_gradient),
    "kmeans": nb_kmeans,
    "attention_block": nb_attention_block,
}
