"""Draws the ratios that `run.py` gives on stdin as bars: `plot.py OUT.svg`."""

import json
import sys

from matplotlib import rcParams
from matplotlib.figure import Figure

LONGEST_BAR = 16


def main(path: str) -> None:
    ratios: dict[str, dict[str, float]] = json.load(sys.stdin)
    first = next(iter(ratios.values()))
    cases = sorted(first, key=first.__getitem__)
    rcParams.update({"svg.fonttype": "none", "font.size": 9})
    figure = Figure(figsize=(7, 1 + 0.3 * len(cases)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(ratios)
    for index, (engine, found) in enumerate(ratios.items()):
        positions = [row + 0.4 - (index + 0.5) * height for row in range(len(cases))]
        bars = axes.barh(positions, [min(found[case], LONGEST_BAR) - 1 for case in cases], height, 1, label=engine)
        axes.bar_label(bars, [f"{found[case]:.1f}" for case in cases], padding=2, fontsize=7)
    axes.set_xscale("log")
    ticks = [0.5, 1, 2, 3, 4, 8, 16]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(cases)), cases)
    axes.set(xlim=(0.5, 1.4 * LONGEST_BAR), xlabel="the fastest peer's time over fusedml's")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend(loc="lower right")
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main(sys.argv[1])
