"""Draws rates as bars, in SVG."""

from pathlib import Path

WIDTH, LABELS, LONGEST_BAR, ROW = 720, 110, 440, 24
INK, OURS, OTHERS = "#24292f", "#1f7a8c", "#b4bcc4"


def draw(path: Path, groups: dict[str, dict[str, float]], ours: list[str]) -> None:
    """Each group has its own scale, and its ratios are relative to its first rate."""
    parts, y = [], 8
    for title, rates in groups.items():
        y += ROW
        parts.append(f'<text x="16" y="{y}" font-weight="bold">{title}</text>')
        baseline = next(iter(rates.values()))
        for name, rate in rates.items():
            y += ROW
            length = round(LONGEST_BAR * rate / max(rates.values()))
            colour = OURS if name in ours else OTHERS
            figure = f"{rate / 1e6:.2f} M/s, {rate / baseline:.2f}x"
            parts += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{name}</text>',
                f'<rect x="{LABELS}" y="{y - 14}" width="{length}" height="18" fill="{colour}"/>',
                f'<text x="{LABELS + length + 8}" y="{y}">{figure}</text>',
            ]
        y += ROW // 2
    size = f'width="{WIDTH}" height="{y + 8}"'
    look = f'font-family="sans-serif" font-size="14" fill="{INK}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {look}><rect {size} fill="#fff"/>'
    path.write_text("\n".join([head, *parts, "</svg>\n"]))
