#!/usr/bin/python3
"""Draws docs/jobs.svg from the first table of docs/performance.md."""

import math
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
LABELS, WIDTH, ROW, BAR, TOP = 110, 720, 30, 11, 44
LOWEST, HIGHEST = 0.25, 64
COLOURS = {"Kordon": "#1a7f64", "gVisor": "#b0b7c0"}
INK = "#24292f"


def ratios() -> dict[str, dict[str, float]]:
    """The table's columns are the job, what it does, and the times of runc, gVisor and Kordon."""
    table = (DOCS / "performance.md").read_text().split("\n\n|", 1)[1].split("\n\n")[0]
    rows = [[cell.strip(" `") for cell in line.split("|")[1:]] for line in table.splitlines() if line.startswith("| `")]
    return {job: {"Kordon": float(ours) / float(runc), "gVisor": float(theirs) / float(runc)}
            for job, _, runc, theirs, ours, *_ in rows}


def x_of(ratio: float) -> float:
    return LABELS + (WIDTH - LABELS - 20) * math.log(ratio / LOWEST) / math.log(HIGHEST / LOWEST)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{max(width, 1):.0f}" height="{height:.0f}" fill="{colour}"/>'


def bar(y: float, ratio: float, colour: str) -> str:
    left, right = sorted((x_of(1), x_of(ratio)))
    return box(left, y, right - left, BAR, colour) + text(right + 5, y + BAR - 1, f"{ratio:.2f}")


def main() -> None:
    jobs = ratios()
    height = TOP + len(jobs) * ROW + 24
    parts = [box(0, 0, WIDTH, height, "white"), text(10, 22, "Time against runc, on a log scale; left is faster")]
    for i, (name, colour) in enumerate(COLOURS.items()):
        parts += [box(WIDTH - 170 + 80 * i, 12, BAR, BAR, colour), text(WIDTH - 154 + 80 * i, 22, name)]
    for row, (job, of) in enumerate(jobs.items()):
        y = TOP + row * ROW
        parts.append(text(LABELS - 10, y + BAR + 4, job, "end"))
        parts += [bar(y + i * (BAR + 1), of[name], colour) for i, (name, colour) in enumerate(COLOURS.items())]
    parts += [box(x_of(1), TOP - 6, 1, len(jobs) * ROW + 6, INK), text(x_of(1), height - 10, "runc", "middle")]
    head = (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" '
            f'font-size="12" fill="{INK}">')
    (DOCS / "jobs.svg").write_text("\n".join([head, *parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
