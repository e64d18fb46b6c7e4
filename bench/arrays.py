"""What twins do alike on every engine."""

from typing import Any

from twins import NumPy


def row_sums(X: Any) -> Any:
    return X.sum(axis=1, keepdims=True)


def softmax(e: NumPy, S: Any) -> Any:
    E = e.xp.exp(S - e.xp.amax(S, axis=1, keepdims=True))
    return E / row_sums(E)


def scan(e: NumPy, step: Any, state: Any, *sequences: Any) -> Any:
    """Steps through the first axis of the sequences."""
    if hasattr(e, "jax"):
        return e.jax.lax.scan(lambda state, items: (step(state, *items), None), state, sequences)[0]
    step = e.xp.compile(step) if hasattr(e.xp, "compile") else step
    for items in zip(*sequences, strict=True):
        state = step(state, *items)
    return state


def put(e: NumPy, X: Any, at: Any, value: Any) -> Any:
    """Writes in place, where the engine can."""
    if hasattr(e, "jax"):
        return X.at[at].set(value)
    X[at] = value
    return X
