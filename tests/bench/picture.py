#!/usr/bin/env python3
"""Draws docs/console.svg from the real console, running on the simulated cluster. Needs tmux."""

import argparse
import re
import shlex
import subprocess
import time
from html import escape
from pathlib import Path

from common import KILTER, PROJECT, SCRATCH

WIDTH, HEIGHT = 9, 19
BLOCKS = "▁▂▃▄▅▆▇█"
# The terminal's own ink and paper.
TERMINALS = {"dark": ("#d8dee4", "#14171c"), "light": ("#1f2328", "#ffffff")}
DRAWN = "▁-█─┄░┤"


def capture(arguments: list[str], size: tuple[int, int], keys: list[str]) -> str:
    tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(SCRATCH / "tmux")]
    command = f"COLORTERM=truecolor {shlex.join([str(KILTER), *arguments])}"
    subprocess.run([*tmux, "new", "-d", "-x", str(size[0]), "-y", str(size[1]), command], check=True)
    try:
        time.sleep(20)
        subprocess.run([*tmux, "send-keys", *keys], check=True)
        time.sleep(1)
        return subprocess.check_output([*tmux, "capture-pane", "-p", "-e", "-N"], text=True)
    finally:
        subprocess.run([*tmux, "kill-server"], check=True)


def box(x: int, y: int, width: int, height: int, fill: str, opacity: float = 1) -> str:
    faded = f' opacity="{opacity}"' * (opacity < 1)
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}"{faded}/>'


def glyphs(text: str, x: int, y: int, ink: str, bold: bool) -> str:
    """Blocks and lines are shapes, so that they join up in any font."""
    width, middle = len(text) * WIDTH, y + HEIGHT // 2
    if text[0] in BLOCKS:
        tall = (BLOCKS.index(text[0]) + 1) * HEIGHT // 8
        return box(x, y + HEIGHT - tall, width, tall, ink)
    match text[0]:
        case "─":
            return box(x, middle, width, 1, ink)
        case "┄":
            return f'<path d="M{x} {middle}h{width}" stroke="{ink}" stroke-width="2" stroke-dasharray="2 1"/>'
        case "░":
            return box(x, y, width, HEIGHT, ink, 0.25)
        case "┤":
            return box(x + WIDTH // 2, y, 1, HEIGHT, ink)
    words = text.strip()
    start = x + text.index(words) * WIDTH
    places = " ".join(str(start + at * WIDTH) for at in range(len(words)))
    weight = ' font-weight="bold"' * bold
    return f'<text x="{places}" y="{y + 14}" fill="{ink}"{weight}>{escape(words)}</text>'


def shapes(screen: str, own_ink: str, own_paper: str) -> list[str]:
    drawn, ink, paper, bold, reverse = [], own_ink, own_paper, False, False
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for codes, text, _ in re.findall(rf"\x1b\[([\d;]*)m|(([{DRAWN}])\3*|[^\x1b{DRAWN}]+)", line):
            numbers = [int(code or 0) for code in codes.split(";")] if not text else []
            while numbers:
                code = numbers.pop(0)
                if code in (38, 48):
                    colour, numbers = "#{:02x}{:02x}{:02x}".format(*numbers[1:4]), numbers[4:]
                    ink, paper = (colour, paper) if code == 38 else (ink, colour)
                ink, paper = own_ink if code in (0, 39) else ink, own_paper if code in (0, 49) else paper
                bold = code == 1 or bold and code not in (0, 22)
                reverse = code == 7 or reverse and code not in (0, 27)
            front, back = (paper, ink) if reverse else (ink, paper)
            x, y = column * WIDTH, row * HEIGHT
            column += len(text)
            if text and back != own_paper:
                drawn.append(box(x, y, len(text) * WIDTH, HEIGHT, back))
            if text.strip() and front != back:
                drawn.append(glyphs(text, x, y, front, bold))
    return drawn


def picture(screen: str, size: tuple[int, int], theme: str) -> str:
    (ink, paper), width, height = TERMINALS[theme], size[0] * WIDTH + 16, size[1] * HEIGHT + 16
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="-8 -8 {width} {height}"'
        ' font-family="monospace" font-size="15" shape-rendering="crispEdges" xml:space="preserve">\n'
        f'<rect x="-8" y="-8" width="{width}" height="{height}" rx="6" fill="{paper}"/>\n'
        + "\n".join(shapes(screen, ink, paper))
        + "\n</svg>\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keys", nargs="*", help="keys to press first, as tmux names them")
    parser.add_argument("--size", nargs=2, type=int, default=(150, 44), metavar=("COLUMNS", "ROWS"))
    parser.add_argument("--theme", choices=TERMINALS, default="dark")
    parser.add_argument("--output", type=Path, default=PROJECT / "docs/console.svg")
    asked = parser.parse_args()
    shown = capture(["--demo", "--theme", asked.theme], asked.size, asked.keys)
    asked.output.write_text(picture(shown, asked.size, asked.theme))
