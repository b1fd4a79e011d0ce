#!/usr/bin/env python3
"""How quick and how quiet the console is, on the simulated cluster."""

import statistics
import time

from common import SCRATCH, kilter
from terminal import Console

SIZE = (200, 50)


def answers(console: Console, times: int, pause: float) -> list[float]:
    """Milliseconds from `m` to the redrawn map, which changes every cell."""
    titles = [b"above", b"findings", b"busy", b"hottest"]
    taken = []
    for turn in range(times):
        taken.append(1e3 * console.answer("m", titles[turn % 4]))
        console.frames(pause)
    return taken


def spread(taken: list[float]) -> str:
    return f"median {statistics.median(taken):.1f} ms, worst {max(taken):.1f} ms"


def main() -> None:
    console = Console("--demo=10000", size=SIZE)
    console.frame()
    print(f"first frame, 10,000 nodes: {1e3 * (time.perf_counter() - console.started):.0f} ms")
    console.frames(1)
    print(f"a key while 10,000 nodes are simulated, polled and judged: {spread(answers(console, 24, 0.1))}")
    console.quit()

    recording = SCRATCH / "fleet.jsonl"
    kilter("gather", "--demo=10000", "--only", "temps", "-o", recording)
    console = Console("--from", str(recording), size=SIZE)
    console.frame()
    console.frames(5)
    moves = [1e3 * console.answer("jk"[turn % 2], b">") for turn in range(100)]
    print(f"a frame at 10,000 nodes, from a key to its last byte: {spread(moves)}")
    print(f"bytes in 5 s when nothing changes: {sum(map(len, console.frames(5)))}")
    console.quit()

    for size in ((80, 24), SIZE):
        console = Console("--demo=2000", size=size)
        console.frames(12)
        frames = console.frames(20)
        each_round = sum(map(len, frames)) / 10
        print(f"2,000 nodes at {size[0]}x{size[1]}: {each_round:.0f} bytes a 2 s round, {console.peak_mb():.0f} MB")
        console.quit()


main()
