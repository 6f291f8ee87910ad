"""Turns an 80x24 screen on stdin, with its colour codes, into SVG. See bin-scripts/screenshot."""

import html
import re
import sys
from itertools import groupby

import pyte

COLUMNS, ROWS, WIDTH, HEIGHT, MARGIN = 80, 24, 9, 18, 12
PAPER = "#1b1d23"
INKS = {"00cdcd": "#56c2d6", "00cd00": "#7fcf6f", "cdcd00": "#e5c06b", "cd00cd": "#d081e0"}
INKS |= {"5c5cff": "#7aa7ff", "brightblue": "#7aa7ff"}

screen = pyte.Screen(COLUMNS, ROWS)
pyte.Stream(screen).feed("\r\n".join(sys.stdin.read().splitlines()))

size = f'width="{COLUMNS * WIDTH + 2 * MARGIN}" height="{ROWS * HEIGHT + 2 * MARGIN}"'
font = 'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="15"'
print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>')
print(f'<rect {size} rx="8" fill="{PAPER}"/>')
for row in range(ROWS):
    cells = [(MARGIN + column * WIDTH, screen.buffer[row][column]) for column in range(COLUMNS)]
    top = MARGIN + row * HEIGHT
    for style, group in groupby(cells, lambda cell: cell[1]._replace(data="")):
        run = list(group)
        ink = INKS.get(style.fg, "#dcdfe4" if style.fg == "default" else f"#{style.fg}")
        if style.reverse:
            box = f'x="{run[0][0]}" y="{top}" width="{len(run) * WIDTH}" height="{HEIGHT - 1}"'
            print(f'<rect {box} fill="{ink}"/>')
        look = f'fill="{PAPER if style.reverse else ink}"' + ' font-weight="bold"' * style.bold
        for word in re.finditer(r"\S+", "".join(cell.data for _, cell in run)):
            place = f'x="{run[word.start()][0]}" y="{top + 14}"'
            print(f"<text {place} {look}>{html.escape(word[0])}</text>")
print("</svg>")
