#!/usr/bin/env python3
"""Times each case on fusedml and its peers, in turn, and prints the fastest round of five as a Markdown table.

Every engine must print the same check value. `ratio` is the fastest peer's time over fusedml's; the summary caps
each ratio at 8, so that no single case carries the mean. The peers are installed from PyPI on first use.
`cold` is `fusedml run` with an empty plan cache, `warm` with a full one, and `compiled` an executable.
"""

import argparse
import csv
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PEERS = ("systemds", "systemds-codegen", "numpy", "jax", "torch")
OURS = ("cold", "warm", "compiled")
TWINS = {"cases": "twins.py", "fields": "field_twins.py", "unseen": "unseen_twins.py"}
TUNING = {"THP_MEM_ALLOC_ENABLE": "1", "CXX": "g++"}
JAVA = "java --add-modules=jdk.incubator.vector -Xms12g -Xmx12g -Xmn4g -XX:+UseParallelGC -XX:+UseTransparentHugePages"
RATIO_CAP = 8.0
PROBE_MEGABYTES, PROBE_MEGAFLOPS = 2400, 18432


@dataclass
class Timing:
    seconds: float
    check: float
    peak_megabytes: float


def measure(argv: list[str], timeout: float) -> Timing | None:
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    process = subprocess.Popen(argv, cwd=HERE, env=TUNING | env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    deadline = threading.Timer(timeout, process.kill)
    deadline.start()
    assert process.stdout
    lines = process.stdout.read().decode().splitlines()
    usage = os.wait4(process.pid, 0)[2]
    deadline.cancel()
    rounds = [line.split()[1:] for line in lines if line.startswith("round ")]
    timings = (Timing(float(seconds), float(check), usage.ru_maxrss / 1000) for seconds, check in rounds)
    return min(timings, key=lambda timing: timing.seconds, default=None)


def install_peers(venv: Path) -> None:
    if not (venv / "bin" / "python").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    packages = ["systemds==3.4.0", "numpy", "scipy", "jax", "matplotlib"]
    subprocess.run([venv / "bin" / "pip", "install", "-q", *packages], check=True)


def command(engine: str, case: Path, scratch: Path, options: argparse.Namespace) -> list[str]:
    home = next(options.venv.glob("lib/*/site-packages/systemds"))
    library = ["--lib", str(home / "SystemDS.jar")] if options.suite == "library" else []
    if engine in ("cold", "warm"):
        run = ["env", f"FUSEDML_CACHE_DIR={scratch / 'cache'}", options.fusedml, "run", str(case), *library]
        if engine == "warm":
            subprocess.run([*run, "--jit", "sync"], cwd=HERE, stdout=subprocess.DEVNULL, check=True)
        return run
    if engine == "compiled":
        subprocess.run([options.fusedml, "compile", case, *library, "-o", scratch / "model"], cwd=HERE, check=True)
        return [str(scratch / "model")]
    if engine.startswith("systemds"):
        config = scratch / "config.xml"
        config.write_text(f"<root><sysds.codegen.enabled>{engine != 'systemds'}</sysds.codegen.enabled></root>")
        main = ["-cp", f"{home}/SystemDS.jar:{home}/lib/*", "org.apache.sysds.api.DMLScript"]
        return [*JAVA.split(), *main, "-exec", "singlenode", "-config", str(config), "-f", str(case)]
    python = options.torch_python if engine == "torch" else options.venv / "bin" / "python"
    return [str(python), TWINS[options.suite], engine, case.stem]


def probe(name: str, amount: float, options: argparse.Namespace) -> float:
    """Megabytes or million flops in a second."""
    timing = measure([options.fusedml, "run", "--jit", "sync", f"probes/{name}.dml"], options.timeout)
    assert timing
    return amount / timing.seconds


def share_of_bound(case: str, seconds: float, megaflops: float, options: argparse.Namespace) -> list[str]:
    """The time for the case's reading or arithmetic over its own; and the bandwidth, which drifts, just after it."""
    with open(HERE / "bounds.tsv") as table:
        bounds = {row[0]: row[1:3] for row in csv.reader(table, delimiter="\t")}
    if case not in bounds:
        return ["-", "-"]
    read, flops = map(float, bounds[case])
    megabytes = probe("bandwidth", PROBE_MEGABYTES, options)
    return [f"{max(read / megabytes, flops / megaflops) / seconds:.0%}", f"{megabytes / 1e3:.0f}"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases to run (default: the whole suite)")
    parser.add_argument("--suite", choices=[*TWINS, "library"], default="cases")
    parser.add_argument("--engines", default=",".join(PEERS + OURS))
    parser.add_argument("--fusedml", type=os.path.abspath, help="the binary (default: build this checkout)")
    parser.add_argument("--venv", type=lambda path: Path(path).resolve(), default=ROOT / "target" / "peers")
    parser.add_argument("--torch-python", help="a Python that has PyTorch; without it that peer is skipped")
    parser.add_argument("--plot", type=os.path.abspath, help="where to write the ratios as SVG")
    parser.add_argument("--timeout", type=float, default=90)
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    install_peers(options.venv)
    if not options.fusedml:
        subprocess.run(["cargo", "build", "--release", "--bin", "fusedml"], cwd=ROOT, check=True)
        options.fusedml = str(ROOT / "target" / "release" / "fusedml")
    engines = [engine for engine in options.engines.split(",") if engine != "torch" or options.torch_python]
    engines = [engine for engine in engines if options.suite in TWINS or engine not in ("numpy", "jax", "torch")]
    ours, megaflops = [engine for engine in engines if engine in OURS], probe("arithmetic", PROBE_MEGAFLOPS, options)
    print(f"Arithmetic runs at {megaflops / 1e3:.0f} GFLOP/s.\n")
    bound = ["share of bound", "GB/s"] if options.suite == "cases" else []
    columns = ["case (ms)", *engines, *(f"ratio, {engine}" for engine in ours), *bound, "peak MB"]
    print("| " + " | ".join(columns) + " |\n| --- |" + " --: |" * (len(columns) - 1))

    ratios: dict[str, dict[str, float]] = {engine: {} for engine in ours}
    faults = []
    for case in sorted((HERE / options.suite).glob("*.dml")):
        if options.names and case.stem not in options.names:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            timings = {e: measure(command(e, case, Path(scratch), options), options.timeout) for e in engines}
        answered = {engine: timing for engine, timing in timings.items() if timing}
        checks = [timing.check for timing in answered.values()]
        fastest = min((timing.seconds for engine, timing in answered.items() if engine in PEERS), default=math.nan)
        cells = [f"{timing.seconds * 1e3:.1f}" if timing else "-" for timing in timings.values()]
        if any(engine not in answered for engine in ours):
            faults.append(f"{case.stem}: no result from fusedml")
        elif any(not math.isclose(check, checks[0], rel_tol=1e-6) for check in checks):
            faults.append(f"{case.stem}: the checks differ: {checks}")
        elif ours:
            for engine in ours:
                ratios[engine][case.stem] = fastest / answered[engine].seconds
                cells.append(f"{ratios[engine][case.stem]:.2f}")
            last = answered[ours[-1]]
            cells += share_of_bound(case.stem, last.seconds, megaflops, options) if bound else []
            cells.append(f"{last.peak_megabytes:.0f}")
        print(f"| `{case.stem}` | " + " | ".join(cells) + " |", flush=True)

    print("", *faults, sep="\n")
    for engine, found in ratios.items():
        mean = statistics.geometric_mean([min(ratio, RATIO_CAP) for ratio in found.values()] or [math.nan])
        print(f"{engine}: geomean {mean:.2f} worst {min(found.values(), default=math.nan):.2f} over {len(found)} cases")
    if options.plot:
        plot = [options.venv / "bin" / "python", HERE / "plot.py", options.plot]
        subprocess.run(plot, input=json.dumps(ratios), text=True, check=True)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
