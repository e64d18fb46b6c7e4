"""The cases of `fields/` for NumPy/SciPy, JAX and PyTorch, called as `twins.py` is."""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from arrays import row_sums, scan, softmax
from twins import NumPy, dense, main, sparse, twin, vector


@twin(lambda: [50 + 100 * vector(4000000, 1), 50 + 100 * vector(4000000, 2), 0.1 + vector(4000000, 3)])
def black_scholes(e: NumPy, S: Any, K: Any, T: Any) -> Any:
    def normal(d: Any) -> Any:
        k = 1 / (1 + 0.2316419 * abs(d))
        series = 0.31938153 + k * (-0.35656378 + k * (1.78147794 + k * (-1.82125598 + k * 1.33027443)))
        tail = e.xp.exp(-(d**2) / 2) * 0.39894228 * k * series
        return e.xp.where(d > 0, 1 - tail, tail)

    def step(vol: Any) -> Any:
        d1 = (e.xp.log(S / K) + (0.03 + vol**2 / 2) * T) / (vol * e.xp.sqrt(T))
        d2 = d1 - vol * e.xp.sqrt(T)
        return 0.1 + (S * normal(d1) - K * e.xp.exp(-0.03 * T) * normal(d2)).mean() / 100

    return e.loop(5, step, e.xp.asarray(0.2))


@twin(lambda: [100 + dense(200001, 60, 1)])
def portfolio_risk(e: NumPy, P: Any) -> Any:
    def step(c: Any) -> Any:
        R = e.xp.log((P[1:] + c) / (P[:-1] + c))
        R = R - R.mean(axis=0)
        return 1 + abs(R.T @ R).sum() / (len(P) - 2)

    return e.loop(3, step, e.xp.asarray(1.0))


@twin(lambda: [dense(2000, 5000, 1) - 0.5])
def drawdown(e: NumPy, Z: Any) -> Any:
    def step(c: Any) -> Any:
        V = e.xp.exp((c * Z).cumsum(0))
        peak = V.cummax(0)[0] if hasattr(V, "cummax") else e.xp.maximum.accumulate(V, axis=0)
        return 0.01 + e.xp.amax(1 - V / peak, axis=0).mean() / 100

    return e.loop(3, step, e.xp.asarray(0.01))


@twin(lambda: [dense(2000, 2000, 1)])
def heat_stencil(e: NumPy, U0: Any) -> Any:
    def step(U: Any) -> Any:
        inner = 0.2 * (U[1:-1, 1:-1] + U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:])
        if hasattr(U, "at"):
            return U.at[1:-1, 1:-1].set(inner)
        U[1:-1, 1:-1] = inner
        return U

    return (e.loop(10, step, U0 + 0) * U0).sum()


@twin(lambda: [dense(3000, 3000, 1)])
def edge_strength(e: NumPy, image: Any) -> Any:
    def step(c: Any) -> Any:
        dx, dy = image[1:-1, 2:] - image[1:-1, :-2], image[2:, 1:-1] - image[:-2, 1:-1]
        return ((e.xp.sqrt(dx**2 + dy**2) + c) ** 0.45).mean()

    return e.loop(5, step, e.xp.asarray(0.5))


@twin(lambda: [3 * dense(1000, 1000, 1) - 2, 2 * dense(1000, 1000, 2) - 1])
def mandelbrot(e: NumPy, A: Any, B: Any) -> Any:
    def step(state: Any) -> Any:
        X, Y, N = state
        inside = X**2 + Y**2 < 4
        return e.xp.where(inside, X**2 - Y**2 + A, X), e.xp.where(inside, 2 * X * Y + B, Y), N + inside

    return e.loop(40, step, (A + 0, B + 0, A * 0))[2].sum()


@twin(lambda: [dense(6000, 16, 1), vector(6000, 2)])
def kernel_ridge(e: NumPy, X: Any, y: Any) -> Any:
    def step(state: Any) -> Any:
        a, g = state
        a = e.xp.exp(g * (2 * (X @ X.T) - s - s.T)) @ a
        return a / a.mean(), 1 + 1 / a.mean()

    s = row_sums(X**2)
    return e.loop(3, step, (y + 0, e.xp.asarray(1.0)))[0] @ y


@twin(lambda: [dense(1000000, 20, 1)])
def moments(e: NumPy, X: Any) -> Any:
    def step(c: Any) -> Any:
        Y = X * (X + c)
        C = Y - Y.mean(axis=0)
        Z = C / e.xp.sqrt((C**2).sum(axis=0) / (len(X) - 1))
        square = Z**2
        return ((square * Z).mean(axis=0) + (square**2).mean(axis=0)).sum() / 20

    return e.loop(3, step, e.xp.asarray(1.0))


@twin(lambda: [dense(500000, 12, 1)])
def mixture(e: NumPy, X: Any) -> Any:
    def step(M: Any) -> Any:
        R = softmax(e, 4 * (2 * (X @ M.T) - (M**2).sum(axis=1)))
        return (R.T @ X) / R.sum(axis=0)[:, None]

    return (e.loop(5, step, X[:6]) * X[:6]).sum()


@twin(lambda: [dense(10000, 24, 1), dense(2000, 24, 2)])
def nearest(e: NumPy, Q: Any, R: Any) -> Any:
    def step(c: Any) -> Any:
        S = R + c
        return (((S**2).sum(axis=1) - 2 * (Q @ S.T)).argmin(axis=1) + 1.0).mean() / 1e4

    return e.loop(3, step, e.xp.asarray(0.0))


@twin(lambda: [dense(4096, 64, salt) for salt in (1, 2, 3)])
def attention(e: NumPy, Q0: Any, K: Any, V: Any) -> Any:
    return (e.loop(2, lambda Q: softmax(e, Q @ K.T / 8) @ V, Q0) * Q0).sum()


@twin(lambda: [dense(20000, 512, 1), dense(1, 512, 2), dense(1, 512, 3)])
def layer_norm(e: NumPy, X: Any, gain: Any, bias: Any) -> Any:
    def step(H: Any) -> Any:
        C = H - H.mean(axis=1, keepdims=True)
        N = C / e.xp.sqrt((C**2).mean(axis=1, keepdims=True) + 1e-5) * gain + bias
        return H + 0.5 * N * (1 + e.xp.tanh(0.79788456 * (N + 0.044715 * N * N * N)))

    return e.loop(5, step, X).sum()


@twin(lambda: [dense(60000, 64, 1) - 0.5, dense(60000, 10, 2) / 5, dense(64, 48, 3) - 0.5, dense(48, 10, 4) - 0.5])
def classifier(e: NumPy, X: Any, Y: Any, A0: Any, B0: Any) -> Any:
    def step(state: Any) -> Any:
        A, B = state
        H = (X @ A).clip(min=0)
        E = e.xp.exp(H @ B)
        D = (E / row_sums(E) - Y) / len(X)
        return A - X.T @ ((D @ B.T) * (H > 0)), B - H.T @ D

    A, B = e.loop(10, step, (A0, B0))
    return (A * A0).sum() + (B * B0).sum()


@twin(lambda: [vector(2000, 1), vector(2000, 2)])
def n_body(e: NumPy, x0: Any, y0: Any) -> Any:
    def step(state: Any) -> Any:
        x, y = state
        dx, dy = x[:, None] - x, y[:, None] - y
        r2 = dx**2 + dy**2 + 0.01
        w = 1 / (r2 * e.xp.sqrt(r2))
        return x - 1e-6 * (dx * w).sum(axis=1), y - 1e-6 * (dy * w).sum(axis=1)

    x, y = e.loop(10, step, (x0, y0))
    return x @ y


@twin(lambda: [dense(32, 32, 1) / 32, vector(32, 2)])
def small_solver(e: NumPy, A: Any, b: Any) -> Any:
    def step(x: Any) -> Any:
        x = e.xp.tanh(A @ x + b)
        return x / e.xp.sqrt(x @ x)

    return e.loop(20000, step, b + 0) @ b


def undirected(nodes: int, degree: int) -> sp.csr_array:
    links = sparse(nodes, nodes, degree, 1)
    return sp.csr_array(links + links.T)


@twin(lambda: [undirected(100000, 10)], engines=("numpy",))
def triangles(e: NumPy, A: Any) -> Any:
    return (A * (A @ A)).sum()


@twin(lambda: [undirected(500000, 4)], engines=("numpy",))
def components(e: NumPy, G: Any) -> Any:
    def step(c: Any) -> Any:
        return np.maximum(np.maximum.reduceat(c[G.indices], G.indptr[:-1]), c)

    return e.loop(5, step, np.arange(1.0, G.shape[0] + 1)).sum()


@twin(lambda: [sparse(200000, 50000, 40, 1)], engines=("numpy",))
def tf_idf(e: NumPy, X: Any) -> Any:
    def step(c: Any) -> Any:
        W = X.data * np.log(X.shape[0] / (np.bincount(X.indices, X.data > 0, X.shape[1]) + c))[X.indices]
        W /= np.repeat(np.sqrt(np.add.reduceat(W * W, X.indptr[:-1])), np.diff(X.indptr))
        return np.bincount(X.indices, W).max()

    return e.loop(3, step, 1.0)


@twin(lambda: [dense(1500, 1500, 1), dense(1500, 1500, 2) / 750])
def large_product(e: NumPy, A: Any, B: Any) -> Any:
    return (e.loop(2, lambda C: C @ B, A) * A).sum()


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


@twin(lambda: [dense(100000, 3, 1)])
def lorenz(e: NumPy, S0: Any) -> Any:
    def slope(S: Any) -> Any:
        x, y, z = S.T
        return e.xp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], axis=1)

    def step(S: Any) -> Any:
        a = slope(S)
        b = slope(S + 0.005 * a)
        c = slope(S + 0.005 * b)
        return S + 0.01 / 6 * (a + 2 * b + 2 * c + slope(S + 0.01 * c))

    return e.loop(30, step, S0).sum()


@twin(lambda: [vector(1000000, 1)])
def wave_ring(e: NumPy, u0: Any) -> Any:
    def step(state: Any) -> Any:
        u, p = state
        return 2 * u - p + 0.25 * (e.xp.roll(u, -1) + e.xp.roll(u, 1) - 2 * u), u

    return (e.loop(40, step, (u0, u0))[0] ** 2).sum()


@twin(lambda: [dense(800, 800, 1), dense(800, 800, 2) / 4])
def reaction(e: NumPy, U0: Any, V0: Any) -> Any:
    def laplacian(A: Any) -> Any:
        return sum(e.xp.roll(A, shift, axis) for axis in (0, 1) for shift in (-1, 1)) - 4 * A

    def step(state: Any) -> Any:
        U, V = state
        R = U * V**2
        return U + 0.16 * laplacian(U) - R + 0.035 * (1 - U), V + 0.08 * laplacian(V) + R - 0.1 * V

    U, V = e.loop(20, step, (U0, V0))
    return (U * V).sum()


@twin(lambda: [dense(8, 1000000, 1) - 0.5, dense(8, 8, 2) - 0.5])
def ica(e: NumPy, X: Any, W0: Any) -> Any:
    def step(W: Any) -> Any:
        G = e.xp.tanh(W @ X)
        W = G @ X.T / X.shape[1] - (1 - G**2).mean(axis=1)[:, None] * W
        return W / e.xp.sqrt(row_sums(W**2))

    return (e.loop(5, step, W0) * W0).sum()


@twin(lambda: [dense(20, 200000, 1) - 0.5, dense(16, 20, 2) - 0.5, dense(1, 16, 3) - 0.5])
def column_network(e: NumPy, X: Any, A0: Any, b0: Any) -> Any:
    y = (X.sum(axis=0) > 0) * 1.0

    def step(state: Any) -> Any:
        A, b = state
        H = e.xp.tanh(A @ X)
        d = (1 / (1 + e.xp.exp(-(b @ H))) - y) / X.shape[1]
        return A - (b.T * d * (1 - H**2)) @ X.T, b - d @ H.T

    A, b = e.loop(5, step, (A0, b0))
    return (A**2).sum() + (b**2).sum()


@twin(lambda: [dense(32, 50000, 1) - 0.5, (dense(32, 64, 2) - 0.5) / 3])
def sparse_coding(e: NumPy, Y: Any, D: Any) -> Any:
    def step(Z: Any) -> Any:
        G = Z - D.T @ (D @ Z - Y)
        return e.xp.sign(G) * (abs(G) - 0.01).clip(0)

    return (e.loop(5, step, D.T @ Y) ** 2).sum()


@twin(lambda: [dense(8, 64, 1) - 0.5, dense(200000, 64, 2) - 0.5])
def few_queries(e: NumPy, Q: Any, K: Any) -> Any:
    def step(V: Any) -> Any:
        E = e.xp.exp(V @ K.T)
        return V + E / row_sums(E) @ K

    return (e.loop(5, step, Q) ** 2).sum()


@twin(lambda: [100 * np.exp(0.003 * (2 * np.arange(6001) - 6000))])
def binomial_tree(e: NumPy, S0: Any) -> Any:
    if hasattr(e, "jax"):  # its shapes cannot change

        def step(state: Any) -> Any:
            S = state[0] * np.exp(0.003)
            return S, e.xp.maximum(0.49999 * (state[1] + e.xp.roll(state[1], -1)), 100 - S)

        return e.loop(6000, step, (S0, (100 - S0).clip(0)))[1][0]
    S, V = S0, (100 - S0).clip(0)
    for n in range(6000, 0, -1):
        S = S[:n] * np.exp(0.003)
        V = e.xp.maximum(0.49999 * (V[:n] + V[1:]), 100 - S)
    return V[0]


@twin(lambda: [dense(3000, 3000, 1) / 3000, vector(3000, 2)], engines=("numpy",))
def substitution(e: NumPy, L: Any, b: Any) -> Any:
    x = b.copy()
    for i in range(1, 3000):
        x[i] = b[i] - L[i, :i] @ x[:i]
    return x.sum()


@twin(lambda: [dense(300, 100, 1)], engines=("numpy",))
def householder(e: NumPy, A0: Any) -> Any:
    for rep in range(1, 11):
        A = A0 + rep
        for k in range(100):
            v = A[k:, k].copy()
            v[0] += np.sqrt(v @ v)
            A[k:, k:] -= np.outer(2 / (v @ v) * v, v @ A[k:, k:])
    return abs(A.diagonal()).sum()


@twin(lambda: [dense(3000, 32, 1) - 0.5, dense(3000, 32, 2) - 0.5])
def causal_attention(e: NumPy, Q: Any, V0: Any) -> Any:
    def step(V: Any) -> Any:
        E = e.xp.tril(e.xp.exp(Q @ V.T))
        return V + E / row_sums(E) @ V

    return (e.loop(3, step, V0) ** 2).sum()


if __name__ == "__main__":
    main(*sys.argv[1:])
