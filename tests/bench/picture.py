#!/usr/bin/env python3
"""Draws docs/console.svg from the real console, running on the simulated cluster. Needs tmux."""

import re
import shlex
import subprocess
import time
from html import escape

from common import KILTER, PROJECT, SCRATCH

COLUMNS, ROWS, WIDTH, HEIGHT = 80, 24, 9, 19
INK, PAPER = "#d8dee4", "#14171c"
BLOCKS = "▁▂▃▄▅▆▇█"


def capture(*keys: str) -> str:
    tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(SCRATCH / "tmux")]
    command = f"COLORTERM=truecolor {shlex.quote(str(KILTER))} --demo"
    subprocess.run([*tmux, "new", "-d", "-x", str(COLUMNS), "-y", str(ROWS), command], check=True)
    try:
        time.sleep(8)
        subprocess.run([*tmux, "send-keys", *keys], check=True)
        time.sleep(1)
        return subprocess.check_output([*tmux, "capture-pane", "-p", "-e"], text=True)
    finally:
        subprocess.run([*tmux, "kill-server"], check=True)


def shapes(screen: str) -> list[str]:
    drawn, ink, paper, bold, reverse = [], INK, PAPER, False, False
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([▁-█]|─+|[^\x1b▁-█─]+)", line):
            numbers = [int(code or 0) for code in codes.split(";")] if not text else []
            while numbers:
                code = numbers.pop(0)
                if code in (38, 48):
                    colour, numbers = "#{:02x}{:02x}{:02x}".format(*numbers[1:4]), numbers[4:]
                    ink, paper = (colour, paper) if code == 38 else (ink, colour)
                ink, paper = INK if code in (0, 39) else ink, PAPER if code in (0, 49) else paper
                bold = code == 1 or bold and code not in (0, 22)
                reverse = code == 7 or reverse and code not in (0, 27)
            front, back = (paper, ink) if reverse else (ink, paper)
            x, y, width = column * WIDTH, row * HEIGHT, len(text) * WIDTH
            column += len(text)
            if text and back != PAPER:
                drawn.append(f'<rect x="{x}" y="{y}" width="{width}" height="{HEIGHT}" fill="{back}"/>')
            if text.startswith("─"):
                drawn.append(f'<rect x="{x}" y="{y + HEIGHT // 2}" width="{width}" height="1" fill="{front}"/>')
            elif text and text in BLOCKS:
                tall = (BLOCKS.index(text) + 1) * (HEIGHT - 3) // 8
                drawn.append(f'<rect x="{x}" y="{y + HEIGHT - 2 - tall}" width="{width}" height="{tall}" fill="{front}"/>')
            elif text.strip():
                places = " ".join(str(x + at * WIDTH) for at in range(len(text)))
                weight = ' font-weight="bold"' * bold
                drawn.append(f'<text x="{places}" y="{y + 14}" fill="{front}"{weight}>{escape(text)}</text>')
    return drawn


width, height = COLUMNS * WIDTH + 16, ROWS * HEIGHT + 16
(PROJECT / "docs/console.svg").write_text(
    f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="-8 -8 {width} {height}"'
    ' font-family="monospace" font-size="15" xml:space="preserve">\n'
    f'<rect x="-8" y="-8" width="{width}" height="{height}" rx="6" fill="{PAPER}"/>\n'
    + "\n".join(shapes(capture()))
    + "\n</svg>\n"
)
