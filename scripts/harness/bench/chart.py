"""A bar chart as SVG, in colours that can be read on light and on dark backgrounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

INK, STRONG, MUTED = "#737b85", "#2f81f7", "#8c959f"
WIDTH, NAMES_WIDTH, LONGEST_BAR, ROW_HEIGHT = 800, 320, 400, 32


@dataclass(frozen=True)
class Bar:
    """A named figure."""

    name: str
    value: float
    highlighted: bool


def svg(title: str, bars: Sequence[Bar]) -> str:
    """Level bars on a linear scale from zero, each with its figure at its end."""
    height, most = ROW_HEIGHT * (len(bars) + 1) + 16, max(bar.value for bar in bars)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" fill="{INK}" font-size="14" '
        'font-family="Helvetica, Arial, DejaVu Sans, sans-serif">',
        f"<title>{escape(title)}</title>",
        f'<text x="{WIDTH // 2}" y="22" text-anchor="middle" font-size="16" font-weight="bold">'
        f"{escape(title)}</text>",
    ]
    for row, bar in enumerate(bars, start=1):
        top, length = ROW_HEIGHT * row + 12, LONGEST_BAR * bar.value / most
        lines += [
            f'<text x="{NAMES_WIDTH - 10}" y="{top + 16}" text-anchor="end">'
            f"{escape(bar.name)}</text>",
            f'<rect x="{NAMES_WIDTH}" y="{top}" width="{length:.1f}" height="22" '
            f'fill="{STRONG if bar.highlighted else MUTED}"/>',
            f'<text x="{NAMES_WIDTH + length + 8:.1f}" y="{top + 16}" font-weight="bold">'
            f"{bar.value:.2f}</text>",
        ]
    return "\n".join([*lines, "</svg>\n"])
