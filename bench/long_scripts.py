#!/usr/bin/env python3
"""Prints the CPU seconds that fusedml takes for generated scripts at one size and at ten times that."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

START = "X = rand(rows=20, cols=5)\ns = sum(X)\n"
COMMANDS = ["check", "run --jit off", "explain", "compile --emit rust -o out.rs"]


def repeated(part: str, lines: int) -> str:
    """Copies of `part`, with their number in place of `#`."""
    return "".join(part.replace("#", str(number)) for number in range(lines // part.count("\n")))


SCRIPTS: dict[str, Callable[[int], str]] = {
    "Straight-line matrix code": lambda n: repeated("X = tanh(X + s / (# + 1))\ns = sum(X * X)\n", n),
    "A function every five lines": lambda n: repeated(
        "f# = function(matrix[double] A) return (matrix[double] B) {\n  B = A / 2 + #\n  B = sqrt(B)\n}\nX = f#(X)\n", n
    ),
    "A branch and a loop every five lines": lambda n: repeated(
        "if (s > #)\n  X = X / 2\nfor (i in 1:2)\n  s = s + max(X)\ns = s / 2\n", n
    ),
    "A variable every three lines, all live across as many branches": lambda n: (
        repeated("v# = s + #\n", n // 3) + repeated("if (s > #) s = s / 2\n", n // 3) + repeated("s = s + v#\n", n // 3)
    ),
    "One expression on matrices": lambda n: "X = X" + "".join(f" + X * {term}" for term in range(n // 10)) + "\n",
}


def seconds(fusedml: str, command: str, folder: str) -> float:
    process = subprocess.Popen([fusedml, *command.split(), "s.dml"], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime


def main(fusedml: str) -> None:
    for name, script in SCRIPTS.items():
        rounds = []
        for lines in (5_000, 50_000):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "s.dml").write_text(f"{START}{script(lines)}print(s + sum(X))\n")
                rounds.append([seconds(os.path.abspath(fusedml), command, folder) for command in COMMANDS])
        print(f"| {name} | " + " | ".join(f"{a:.2f}, {b:.2f}" for a, b in zip(*rounds, strict=True)) + " |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
