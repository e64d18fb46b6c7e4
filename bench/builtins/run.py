#!/usr/bin/env python3
"""Times the builtins one by one, on small and on large inputs, and prints a table of the best time of each.

Every engine runs one script, which repeats each call for a fixed time. NumPy needs `--numpy` and a Python that has it.
"""

import argparse
import re
import shlex
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from cases import CASES, DML_INPUTS, PYTHON_INPUTS, SIZES, Case

LEAST_CALLS = 2
# A number that depends on a result which is not the matrix `Y`.
USES = {"y": "as.double(y)", "text": 'ifelse(text == "", 1, 0)', "Z": 'ifelse("" + as.scalar(Z[1, 1]) == "", 1, 0)'}
# `while (FALSE) {}` ends a block, so that SystemDS computes the call between the two readings of the clock.
TIMED = """
best = 1e18; calls = 0; start = time()
while (calls < {calls} | time() - start < {seconds}e9) {{
  calls = calls + 1; p = 1 / (3 + calls %% 7); before = time()
  while (FALSE) {{}}
  {call}
  while (FALSE) {{}}
  best = min(best, time() - before)
  used = used + {use}
}}
print("{name}: " + best)
"""


def script(cases: list[Case], size: str, seconds: float) -> str:
    def timed(case: Case) -> str:
        use = next((use for name, use in USES.items() if re.search(rf"\b{name} = ", case.dml)), "as.scalar(Y[1, 1])")
        return TIMED.format(calls=LEAST_CALLS, seconds=seconds, call=case.dml, use=use, name=case.name)

    sizes = [f"{name} = {value}" for name, value in SIZES[size].items()]
    return "\n".join(
        [*sizes, DML_INPUTS.format(**SIZES[size]), "used = 0.0", *map(timed, cases), 'print("done " + used)']
    )


def time_engine(command: str, text: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "builtins.dml").write_text(text)
        words = [*shlex.split(command), "-f", f"{folder}/builtins.dml"]
        printed = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout
    if "\ndone " not in printed:
        raise SystemExit(f"{command} did not finish:\n{printed}")
    return {name: float(nanoseconds) / 1e3 for name, nanoseconds in re.findall(r"^(.+): ([\d.E]+)$", printed, re.M)}


def time_numpy(cases: list[Case], size: str, seconds: float) -> dict[str, float]:
    scope: dict[str, Any] = dict(SIZES[size])
    exec(PYTHON_INPUTS, scope)
    best = {}
    for case in cases:
        if case.python:
            call, end = eval(f"lambda: {case.python}", scope), time.perf_counter() + seconds
            times: list[float] = []
            while len(times) < LEAST_CALLS or time.perf_counter() < end:
                before = time.perf_counter()
                call()
                times.append(time.perf_counter() - before)
            best[case.name] = min(times) * 1e6
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fusedml", metavar="COMMAND")
    parser.add_argument("--systemds", metavar="COMMAND")
    parser.add_argument("--numpy", action="store_true")
    parser.add_argument("--size", choices=SIZES, action="append")
    parser.add_argument("--seconds", type=float, default=0.2, help="how long each call is repeated")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names of the cases")
    options = parser.parse_args()
    cases = [case for case in CASES if re.search(options.pattern, case.name)]

    columns: dict[str, dict[str, float]] = {}
    for size in options.size or SIZES:
        for name, command in (("fusedml", options.fusedml), ("SystemDS", options.systemds)):
            if command:
                columns[f"{name}, {size}"] = time_engine(command, script(cases, size, options.seconds))
        if options.numpy:
            columns[f"NumPy, {size}"] = time_numpy(cases, size, options.seconds)

    print("| microseconds |", " | ".join(columns), "|\n| --- |" + " ---: |" * len(columns))
    for case in cases:
        times = [column.get(case.name) for column in columns.values()]
        cells = ["-" if value is None else f"{value:.{1 if value < 100 else 0}f}" for value in times]
        print(f"| {case.name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
