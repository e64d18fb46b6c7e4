"""The cases of `unseen/` for NumPy/SciPy, JAX and PyTorch, called as `twins.py` is."""

import sys
from typing import Any

import numpy as np
from field_twins import row_sums
from twins import NumPy, dense, main, sparse, twin, vector


def scan(e: NumPy, step: Any, state: Any, *sequences: Any) -> Any:
    """Steps through the first axis of the sequences."""
    if hasattr(e, "jax"):
        return e.jax.lax.scan(lambda state, items: (step(state, *items), None), state, sequences)[0]
    step = e.xp.compile(step) if hasattr(e.xp, "compile") else step
    for items in zip(*sequences, strict=True):
        state = step(state, *items)
    return state


def huber_inputs() -> list:
    X = dense(600000, 25, 1) - 0.5
    return [X, X.sum(axis=1) + vector(600000, 2) ** 8 * 20]


@twin(huber_inputs)
def huber(e: NumPy, X: Any, y: Any) -> Any:
    def step(state: Any) -> Any:
        w, loss = state
        r = X @ w - y
        loss = loss + e.xp.where(abs(r) < 1, r**2 / 2, abs(r) - 0.5).mean()
        return w - 5 * (r.clip(-1, 1) @ X) / len(X), loss

    w, loss = e.loop(10, step, (e.xp.zeros(25), e.xp.asarray(0.0)))
    return loss + w.sum()


@twin(lambda: [dense(60000, 300, 1), dense(300, 6, 2) - 0.5])
def subspace(e: NumPy, X: Any, V0: Any) -> Any:
    C = X - X.mean(axis=0)

    def step(V: Any) -> Any:
        V = C.T @ (C @ V)
        return V / e.xp.sqrt((V**2).sum(axis=0))

    return (e.loop(5, step, V0) * V0).sum()


@twin(lambda: [dense(250000, 64, 1), vector(250000, 2)])
def correlation(e: NumPy, X: Any, u: Any) -> Any:
    def step(c: Any) -> Any:
        w = (u + c) / (u + c).sum()
        C = X - w @ X
        S = C.T @ (C * w[:, None])
        d = e.xp.sqrt(S.diagonal())
        return abs(S / d[:, None] / d).mean()

    return e.loop(3, step, e.xp.asarray(0.5))


@twin(lambda: [dense(700000, 12, 1) + 0.01, dense(700000, 12, 2) + 0.01])
def entropy(e: NumPy, P: Any, Q: Any) -> Any:
    def step(c: Any) -> Any:
        A = P / row_sums(P)
        M = c * A + (1 - c) * Q / row_sums(Q)
        return 0.3 + row_sums(A * e.xp.log(A / M)).mean()

    return e.loop(5, step, e.xp.asarray(0.5))


@twin(lambda: [vector(5000000, 1), vector(5000000, 2)])
def histogram(e: NumPy, x: Any, v: Any) -> Any:
    size = {"length" if hasattr(e, "jax") else "minlength": 100}

    def step(c: Any) -> Any:
        bins = abs(x - c) * 100
        bins = bins.long() if hasattr(bins, "long") else bins.astype(int)
        return (e.xp.bincount(bins, v, **size) / e.xp.bincount(bins, **size).clip(1)).mean()

    return e.loop(5, step, e.xp.asarray(0.5))


@twin(lambda: [dense(200000, 50, 1) - 0.5])
def asian_option(e: NumPy, Z: Any) -> Any:
    def step(state: Any, z: Any) -> Any:
        S = state[0] * e.xp.exp(0.0002 + 0.1 * z)
        return S, state[1] + S

    total = scan(e, step, (100 * e.xp.ones(len(Z)), e.xp.zeros(len(Z))), Z.T)[1]
    return (total / 50 - 100).clip(0).mean()


@twin(lambda: [1 + 4 * dense(200000, 30, 1), 40 + 20 * dense(200000, 1, 2), np.arange(1.0, 31)])
def bond_yield(e: NumPy, C: Any, price: Any, times: Any) -> Any:
    def step(r: Any) -> Any:
        D = C * e.xp.exp(-r * times)
        return r + (row_sums(D) - price) / row_sums(D * times)

    return e.loop(6, step, 0.02 * e.xp.ones_like(price)).mean()


@twin(lambda: [100 + dense(20000, 400, 1)])
def moving_average(e: NumPy, P: Any) -> Any:
    def step(c: Any) -> Any:
        S = (P + c).cumsum(0)
        return (e.xp.tanh(P[20:] + c - (S[20:] - S[:-20]) / 20) ** 2).mean()

    return e.loop(3, step, e.xp.asarray(0.0))


@twin(lambda: [dense(4000000, 3, 1), np.array([0.2126, 0.7152, 0.0722])])
def tone_map(e: NumPy, image: Any, mix: Any) -> Any:
    def step(J: Any) -> Any:
        L = J @ mix
        key = e.xp.exp(e.xp.log(L + 0.001).mean())
        return (image / (L + key)[:, None]).clip(None, 1) ** 0.45

    return e.loop(3, step, image).sum()


@twin(lambda: [(dense(1500, 1500, 1) < 0.35) * 1.0])
def life(e: NumPy, G0: Any) -> Any:
    def step(G: Any) -> Any:
        V = G[:-2] + G[1:-1] + G[2:]
        N = V[:, :-2] + V[:, 1:-1] + V[:, 2:]
        alive = (N == 3) | ((N == 4) & (G[1:-1, 1:-1] != 0))
        if hasattr(G, "at"):
            return G.at[1:-1, 1:-1].set(alive * 1.0)
        G[1:-1, 1:-1] = alive
        return G

    return e.loop(10, step, G0 + 0).sum()


@twin(lambda: [dense(25600, 40, 1) - 0.5, (dense(40, 128, 2) - 0.5) / 4, (dense(64, 128, 3) - 0.5) / 4])
def recurrent(e: NumPy, X: Any, W: Any, U: Any) -> Any:
    def step(H: Any, batch: Any) -> Any:
        A = batch @ W + H @ U
        Z = 1 / (1 + e.xp.exp(-A[:, :64]))
        return Z * H + (1 - Z) * e.xp.tanh(A[:, 64:])

    return (scan(e, step, e.xp.zeros((128, 64)), X.reshape(200, 128, 40)) ** 2).sum()


@twin(lambda: [dense(40000, 256, 1), dense(40000, 256, 2), vector(256, 3) + 0.5])
def batch_norm(e: NumPy, X: Any, G0: Any, gain: Any) -> Any:
    def step(G: Any) -> Any:
        C = X - X.mean(axis=0)
        s = e.xp.sqrt((C**2).mean(axis=0) + 1e-5)
        N = C / s
        return gain / s * (G - G.mean(axis=0) - N * (G * N).mean(axis=0)) * (N > -1)

    return (e.loop(5, step, G0) * G0).sum()


@twin(lambda: [X := dense(30000, 50, 1) - 0.5, (X.sum(axis=1) > 0) * 1.0])
def perceptron(e: NumPy, X: Any, y: Any) -> Any:
    def step(w: Any, x: Any, label: Any) -> Any:
        return w + 0.1 * (label - 1 / (1 + e.xp.exp(-(x @ w)))) * x

    return scan(e, step, e.xp.zeros(50), X, y).sum()


@twin(lambda: [dense(3000, 4000, 1)])
def sinkhorn(e: NumPy, C: Any) -> Any:
    K = e.xp.exp(-5 * C)

    def step(state: Any) -> Any:
        u = 1 / (K @ state[1])
        return u, 1 / (u @ K)

    u, v = e.loop(10, step, (e.xp.ones(3000), e.xp.ones(4000)))
    return u @ (K * C) @ v


@twin(lambda: [3 * vector(1000000, 1), 1 + vector(1000000, 2)])
def pendulums(e: NumPy, a0: Any, length: Any) -> Any:
    def step(state: Any) -> Any:
        a, v = state
        v = v - 0.01 * (9.81 / length * e.xp.sin(a) + 0.1 * v)
        return a + 0.01 * v, v

    a, v = e.loop(30, step, (a0, 0 * a0))
    return (a**2 + v**2).mean()


@twin(lambda: [sparse(300000, 300000, 15, 1), dense(300000, 4, 3)], engines=("numpy",))
def label_spread(e: NumPy, G: Any, Y: Any) -> Any:
    d = G.sum(axis=1)[:, None]

    def step(F: Any) -> Any:
        F = 0.8 * (G @ F) / d + 0.2 * Y
        return F / row_sums(F)

    return (e.loop(10, step, Y) * Y).sum()


@twin(lambda: [sparse(400000, 400000, 12, 1)], engines=("numpy",))
def hubs(e: NumPy, G: Any) -> Any:
    def step(h: Any) -> Any:
        a = G.T @ h
        h = G @ (a / a.max())
        return h / h.max()

    return e.loop(10, step, np.ones(G.shape[0])).sum()


@twin(lambda: [sparse(200000, 20000, 30, 1), dense(200000, 8, 3) / 4], engines=("numpy",))
def sparse_softmax(e: NumPy, X: Any, Y: Any) -> Any:
    def step(W: Any) -> Any:
        E = np.exp(X @ W)
        return W - 0.001 * (X.T @ (E / row_sums(E) - Y))

    return (e.loop(5, step, np.zeros((20000, 8))) ** 2).sum()


if __name__ == "__main__":
    main(*sys.argv[1:])
