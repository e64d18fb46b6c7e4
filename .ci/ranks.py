"""Checks a build with the feature `mpi` against its own runs as one process. Usage: ranks.py FUSEDML [GROUP ...]"""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

FUSEDML = str(Path(sys.argv[1]).resolve())
TESTS = Path(__file__).resolve().parent.parent / "tests"
LAUNCHER = ["mpiexec", "-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo", "-n"]
DECIMAL = re.compile(r"(-?\d+\.\d+(?:[eE][-+]?\d+)?)")
Run = subprocess.CompletedProcess[str]


def run(script: Path, ranks: int = 0, above: int = 0, *options: str) -> Run:
    """Runs a script or an executable; with no ranks, as an ordinary process."""
    is_source = script.suffix == ".dml"
    command = [FUSEDML, "run", script.name, "--jit", "off", *options] if is_source else [str(script)]
    if ranks:
        command = [*LAUNCHER, str(ranks), *command, "--distributed", "--distribute-above", str(above)]
    env = os.environ | {"UCX_TLS": "self,sm", "MPIEXEC_TIMEOUT": "60"}
    return subprocess.run(command, cwd=script.parent, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def differences(name: str, got: Run, wanted: Run) -> Iterator[str]:
    ours, theirs = DECIMAL.split(got.stdout), DECIMAL.split(wanted.stdout)
    pairs = zip(ours[1::2], theirs[1::2], strict=False)
    is_close = ours[::2] == theirs[::2] and all(math.isclose(float(a), float(b), rel_tol=1e-9) for a, b in pairs)
    if not is_close or (got.returncode, got.stderr) != (wanted.returncode, wanted.stderr):
        yield f"{name}: exit {got.returncode}\n{got.stdout}{got.stderr}\nwanted\n{wanted.stdout}{wanted.stderr}"


def algorithms(folder: Path) -> Iterator[str]:
    for name in ["regression", "kmeans", "factorisation", "pagerank", "layouts", "files"]:
        script = folder / f"{name}.dml"
        wanted = run(script)
        if wanted.returncode:
            yield f"{name}: {wanted.stderr}"
        for ranks, above in [(1, 0), (2, 0), (2, 50_000), (3, 2000)]:
            got = run(script, ranks, above, "--stats-json", "stats.json")
            yield from differences(f"{name} on {ranks} ranks above {above}", got, wanted)
            sent = json.loads((folder / "stats.json").read_text())["bytes_sent"]
            if (name, above) == ("regression", 50_000) and not 0 < sent < 8 * 2501 / 2:
                yield f"regression sent {sent} bytes: it should send its totals, and no column"


def plans(folder: Path) -> Iterator[str]:
    command = [FUSEDML, "explain", "kmeans.dml", "--distribute-above", "50000"]
    text = subprocess.check_output(command, cwd=folder, text=True)
    if "; local" not in text or "distributed, sends 224 B of totals, gathers 0 B" not in text:
        yield text

    (folder / "secret").write_text("1,2\n3,4\n")
    (folder / "secret.mtd").write_text('{"format": "csv", "privacy": "Private"}')
    (folder / "label.dml").write_text('write(read("secret") * 2, "copy", format="csv")')
    got = run(folder / "label.dml", 2)
    if got.returncode or '"Private"' not in (folder / "copy.mtd").read_text():
        yield f"the label was lost: {got.stderr}"


def executable(folder: Path) -> Iterator[str]:
    """Links the emitted code to the runtime that was just built, as `compile` would first build one for release."""
    build = ["cargo", "build", "--quiet", "--package=fusedml-cli", "--features=mpi", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=TESTS).splitlines())
    runtime = next(Path(it["filenames"][0]) for it in messages if it.get("target", {}).get("name") == "fusedml_runtime")
    emit = [FUSEDML, "compile", "files.dml", "--distributed", "--emit", "rust", "-o", "files.rs"]
    link = ["rustc", "--edition=2024", "files.rs", f"--extern=fusedml_runtime={runtime}", f"-L{runtime.parent}"]
    for command in emit, link:
        subprocess.check_call(command, cwd=folder)
    yield from differences("the executable", run(folder / "files", 2), run(folder / "files.dml"))


def failures(folder: Path) -> Iterator[str]:
    (folder / "bad.csv").write_text("1,2\n" * 99 + "1,x\n")
    (folder / "bad_cell.dml").write_text('write(read("bad.csv", format="csv"), "out.csv", format="csv")')
    (folder / "large.dml").write_text("X = rand(rows=2000000, cols=2)\nprint(sum(rev(X) * X))")
    cases = [
        ("one_rank_fails.dml", "one_rank_fails.dml:5:", "error: the second iteration failed"),
        ("bad_cell.dml", "bad_cell.dml:1:", "line 100, column 2"),
        ("large.dml", "large.dml:2:", "a 2000000 x 2 matrix whole on every rank"),
    ]
    for name, place, cause in cases:
        got = run(folder / name, 2, 0, "--memory", "30MB")
        if got.returncode != 1 or place not in got.stderr or got.stderr.count(cause) != 1:
            yield f"{name}: exit {got.returncode}\n{got.stderr}"
    yield from (f"{path.name} was left" for path in [*folder.glob("out.csv*"), *folder.glob(".fusedml*")])


def conformance(folder: Path) -> Iterator[str]:
    for script in sorted(folder.glob("*.dml")):
        yield from differences(script.name, run(script, 2), run(script))


def main() -> int:
    groups = {check.__name__: (check, "ranks") for check in [algorithms, plans, executable, failures]}
    groups |= {group: (conformance, f"conformance/{group}") for group in ["matrix", "traps", "parfor", "random"]}
    failed = False
    for group in sys.argv[2:] or groups:
        check, source = groups[group]
        with tempfile.TemporaryDirectory() as scratch:
            faults = list(check(Path(shutil.copytree(TESTS / source, Path(scratch) / group))))
        print(*faults, f"{group}: {len(faults)} faults", sep="\n", flush=True)
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
