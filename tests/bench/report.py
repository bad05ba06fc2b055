"""The results as a Markdown table and as a chart."""

import math
from dataclasses import dataclass
from html import escape
from statistics import geometric_mean


@dataclass(frozen=True)
class Result:
    model: str
    seconds: float
    rivals: dict[str, float]  # Leaves out a runtime that refused the model.

    def speedup(self, rival: str) -> float:
        return self.rivals[rival] / self.seconds


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def table(results: list[Result], rivals: list[str]) -> str:
    rows = [["Model", "onnxcc, µs", *(title for rival in rivals for title in (f"{rival}, µs", "Speed-up"))]]
    rows.append(["---", *["--:"] * (len(rows[0]) - 1)])
    for result in results:
        rows.append([result.model, microseconds(result.seconds)])
        for rival in rivals:
            if rival in result.rivals:
                rows[-1] += [microseconds(result.rivals[rival]), f"{result.speedup(rival):.2f}×"]
            else:
                rows[-1] += ["refused", ""]
    rows.append(["Geometric mean", ""])
    for rival in rivals:
        speedups = [result.speedup(rival) for result in results if rival in result.rivals]
        rows[-1] += ["", f"{geometric_mean(speedups):.2f}×" if speedups else ""]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


COLOURS = ["#2f6fb3", "#e08a2e", "#4a9a5b"]
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 760, 220, 50, 76, 11, 9


def label(x: float, y: float, text: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}">{escape(text)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def chart(results: list[Result], rivals: list[str], caption: str) -> str:
    """Bars on a logarithmic scale: wins go right from 1× and losses go left."""
    octaves = [math.log2(result.speedup(rival)) for result in results for rival in result.rivals]
    low, high = math.floor(min(-1, *octaves)), math.ceil(max(1, *octaves))
    pitch = BAR * len(rivals) + GAP
    bottom = TOP + pitch * len(results)

    def place(speedup: float) -> float:
        return LEFT + (math.log2(speedup) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [
        box(0, 0, WIDTH, bottom + 56, "white"),
        label(16, 26, "How many times as fast onnxcc is", size=16),
    ]
    for k, rival in enumerate(rivals):
        parts += [box(16 + 170 * k, 42, BAR, BAR, COLOURS[k]), label(32 + 170 * k, 52, f"as {rival}")]
    for octave in range(low, high + 1):
        x = place(2.0**octave)
        parts.append(box(x - 0.5, TOP - GAP, 1, bottom - TOP + GAP, "#ddd" if octave else "#333"))
        parts.append(label(x, bottom + 16, f"{2.0**octave:g}×", "middle"))
    for row, result in enumerate(results):
        parts.append(label(16, TOP + pitch * row + BAR * len(rivals) / 2 + 4, result.model))
        for k, rival in enumerate(rivals):
            y = TOP + pitch * row + BAR * k
            if rival not in result.rivals:
                parts.append(label(place(1) + 4, y + BAR - 2, "refused", size=10))
                continue
            speedup = result.speedup(rival)
            start, end = sorted([place(1), place(speedup)])
            parts.append(box(start, y, end - start, BAR - 1, COLOURS[k]))
            x, anchor = (end + 4, "start") if speedup >= 1 else (start - 4, "end")
            parts.append(label(x, y + BAR - 2, f"{speedup:.2f}", anchor, 10))
    parts.append(label(16, bottom + 42, caption, size=10))
    size = f'width="{WIDTH}" height="{bottom + 56}" viewBox="0 0 {WIDTH} {bottom + 56}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([opening, *parts, "</svg>\n"])
