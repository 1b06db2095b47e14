"""Draws the QUANTIZATION tables of the manual as KL divergence against size.

plot_quantization.py man/ingot-performance.7 >man/quantization.svg
"""

import math
import sys
from pathlib import Path
from typing import NamedTuple

PANEL, LEFT, TOP, WIDTH, HEIGHT = 440, 55, 30, 370, 300


class Row(NamedTuple):
    how: str
    megabytes: tuple[float, float]  # ingot's, then llama.cpp's
    divergence: tuple[float, float]


class Series(NamedTuple):
    label: str
    how: str
    tool: int
    colour: str
    dashes: str


SERIES = [
    Series("llama.cpp", "none", 1, "#999", "4 3"),
    Series("llama.cpp --imatrix", "imatrix", 1, "#444", "4 3"),
    Series("ingot", "none", 0, "#009e73", "none"),
    Series("ingot --imatrix", "imatrix", 0, "#56b4e9", "none"),
    Series("ingot --calibrate", "calibrate", 0, "#0072b2", "none"),
    Series("ingot --calibrate --size", "size", 0, "#d55e00", "none"),
]


def read_tables(page: str) -> dict[str, list[Row]]:
    """A row is mix, method, both sizes, and then both divergences on the first text."""
    tables: dict[str, list[Row]] = {}
    model = ""
    for line in page.split(".Sh QUANTIZATION\n")[1].split("\n.Sh ")[0].splitlines():
        cells = line.split(" Ta ")
        if line.startswith(".Ss "):
            model = line[4:]
        elif len(cells) > 8 and any(cells[1] == series.how for series in SERIES):
            a, b, c, d = map(float, cells[2:6])
            tables.setdefault(model, []).append(Row(cells[1], (a, b), (c, d)))
    return tables


def points_of(series: Series, rows: list[Row]) -> list[tuple[float, float]]:
    """Every method but `none` is compared with llama.cpp's file with an importance matrix."""
    is_shared = series.tool == 1 and series.how == "imatrix"
    chosen = [row for row in rows if row.how == series.how or (is_shared and row.how != "none")]
    return sorted({(row.megabytes[series.tool], row.divergence[series.tool]) for row in chosen})


def text(x: float, y: float, words: object, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def line(points: list[tuple[float, float]], colour: str, dashes: str = "none") -> str:
    path = " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-dasharray="{dashes}"/>'


def dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3.5" fill="{colour}"/>'


def panel(model: str, rows: list[Row], left: int) -> list[str]:
    sizes = [size for row in rows for size in row.megabytes]
    logs = [math.log10(value) for row in rows for value in row.divergence]
    first, last = 10 * math.floor(min(sizes) / 10), 10 * math.ceil(max(sizes) / 10)
    low, high = min(logs) - 0.1, max(logs) + 0.1

    def place(size: float, value: float) -> tuple[float, float]:
        x, y = (size - first) / (last - first), (high - math.log10(value)) / (high - low)
        return left + WIDTH * x, TOP + HEIGHT * y

    parts = [text(left + WIDTH / 2, TOP - 12, f"{model}: KL divergence on WikiText")]
    parts.append(text(left + WIDTH / 2, TOP + HEIGHT + 32, "file size, MB"))
    for size in range(first, last + 1, 10):
        x = place(size, 1)[0]
        parts += [line([(x, TOP), (x, TOP + HEIGHT)], "#eee"), text(x, TOP + HEIGHT + 15, size)]
    for value in (digit * 10.0**power for power in range(-5, 1) for digit in (1, 2, 5)):
        if low <= math.log10(value) <= high:
            y = place(first, value)[1]
            parts.append(line([(left, y), (left + WIDTH, y)], "#eee"))
            parts.append(text(left - 5, y + 4, f"{value:g}", "end"))
    for series in SERIES:
        points = [place(*point) for point in points_of(series, rows)]
        parts.append(line(points, series.colour, series.dashes))
        parts += [dot(x, y, series.colour) for x, y in points]
    return parts


def legend() -> list[str]:
    parts, x, y = [], 20, TOP + HEIGHT + 55
    for series in SERIES:
        parts.append(line([(x, y - 4), (x + 20, y - 4)], series.colour, series.dashes))
        parts.append(dot(x + 10, y - 4, series.colour))
        parts.append(text(x + 25, y, series.label, "start"))
        x += 50 + 6 * len(series.label)
    return parts


def main() -> None:
    tables = read_tables(Path(sys.argv[1]).read_text())
    width, height = PANEL * len(tables), TOP + HEIGHT + 65
    size = f'width="{width}" height="{height}"'
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    print(f'<rect {size} fill="white"/>')
    for index, (model, rows) in enumerate(tables.items()):
        print(*panel(model, rows, LEFT + PANEL * index), sep="\n")
    print(*legend(), "</svg>", sep="\n")


if __name__ == "__main__":
    main()
