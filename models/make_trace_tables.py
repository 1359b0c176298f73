"""Simulates the trace tables of this folder again: python models/make_trace_tables.py."""

from pathlib import Path

import numpy as np

import genelang

HERE = Path(__file__).parent
TIMES = np.arange(101) / 4


def main() -> None:
    for name in ("reporter_a", "reporter_b", "reporter_c", "reporter_d", "oscillator"):
        cells = genelang.load(HERE / f"{name}.gene").simulate(TIMES, 100, seed=1, traces=True)
        wide = cells.pivot(index="time", columns="trace", values="light").round(1).add_prefix("cell")
        wide.to_csv(HERE / f"{name}.csv", float_format="%g")


if __name__ == "__main__":
    main()
