"""Bar charts of ratios, as SVG. Each has a light or a dark background, as its reader prefers."""

import math
from typing import NamedTuple
from xml.sax.saxutils import escape

WIDTH, TOP, ROW, BAR, BOTTOM = 760, 70, 26, 16, 36
LEFT, RIGHT = 370, 665  # of the plot; the labels are before it, and the figures after

STYLE = """
svg { font: 13px system-ui, sans-serif }
text { fill: #1f2328 }
.title { font-size: 16px; font-weight: 600 }
.note { fill: #59636e }
.page { fill: #ffffff; stroke: #d1d9e0 }
.grid { stroke: #e4e8ec }
.mark { stroke: #1f2328 }
.ahead { fill: #4a90d9 }
.behind { fill: #e8a045 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .note { fill: #9198a1 }
  .page { fill: #0d1117; stroke: #3d444d }
  .grid { stroke: #262c36 }
  .mark { stroke: #f0f6fc }
  .ahead { fill: #3977bd }
  .behind { fill: #b5742a }
}
"""


class Bar(NamedTuple):
    label: str
    figure: str  # as the table has it
    value: float
    low: float
    high: float


class Axis:
    """Linear from 0. If the ratios span more than a factor of 20, logarithmic around 1."""

    def __init__(self, bars):
        low, high = min(1, *(bar.low for bar in bars)), max(1, *(bar.high for bar in bars))
        if high > 20 * low:
            powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
            self.scale, self.origin, self.ticks = math.log10, 1, [10 ** power for power in powers]
        else:
            step = 0.25 if high <= 1.5 else 0.5 if high <= 3 else 2
            self.scale, self.origin = float, 0
            self.ticks = [step * count for count in range(math.ceil(high / step) + 1)]

    def x(self, value):
        first, last = self.scale(self.ticks[0]), self.scale(self.ticks[-1])
        return round(LEFT + (RIGHT - LEFT) * (self.scale(value) - first) / (last - first))


def text(x, y, words, anchor="start", style=None):
    style = f' class="{style}"' if style else ""
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{style}>{escape(words)}</text>'


def row(axis, bar, middle):
    start, end = sorted([axis.x(axis.origin), axis.x(bar.value)])
    return [text(LEFT - 10, middle + 4, bar.label, "end"),
            f'<rect class="{"ahead" if bar.value >= 1 else "behind"}" x="{start}" '
            f'y="{middle - BAR // 2}" width="{end - start}" height="{BAR}"/>',
            f'<path class="mark" d="M{axis.x(bar.low)} {middle}H{axis.x(bar.high)}"/>',
            text(WIDTH - 16, middle + 4, bar.figure, "end")]


def draw(title, note, bars):
    axis, floor = Axis(bars), TOP + ROW * len(bars)
    height = floor + BOTTOM
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
             f'viewBox="0 0 {WIDTH} {height}" role="img">',
             f"<title>{escape(title)}</title>", f"<style>{STYLE}</style>",
             f'<rect class="page" x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" '
             'rx="6"/>',
             text(16, 28, title, style="title"), text(16, 49, note, style="note")]
    for tick in axis.ticks:
        parts += [f'<path class="grid" d="M{axis.x(tick)} {TOP - 4}V{floor + 4}"/>',
                  text(axis.x(tick), floor + 20, f"{tick:g}×", "middle", "note")]
    for index, bar in enumerate(bars):
        parts += row(axis, bar, TOP + ROW * index + ROW // 2)
    parts += [f'<path class="mark" stroke-dasharray="3 3" d="M{axis.x(1)} {TOP - 4}V{floor + 4}"/>',
              "</svg>\n"]
    return "\n".join(parts)
