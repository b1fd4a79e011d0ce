#!/usr/bin/env python3
"""How quick and how quiet the console is, on the simulated cluster."""

import json
import os
import random
import statistics
import time

from common import SCRATCH, kilter
from terminal import Console

SIZE = (200, 50)
REPAINT = "\x0c"


def spread(taken: list[float]) -> str:
    return f"median {1e3 * statistics.median(taken):.1f} ms, worst {1e3 * max(taken):.1f} ms of {len(taken)}"


def answers_while(console: Console, doing: bytes) -> list[float]:
    """From a key to the last byte of a whole new screen, for as long as that says `doing`."""
    taken: list[float] = []
    for _ in range(300):
        seconds, frame = console.answer(REPAINT, b"kilter")
        if doing in frame:
            taken.append(seconds)
        elif taken:
            break
        console.frames(0.05)
    return taken


def first_frame() -> None:
    taken = []
    for _ in range(5):
        console = Console("--demo=10000", size=SIZE)
        console.frame()
        taken.append(time.perf_counter() - console.started)
        console.quit()
    print(f"first frame, 10,000 nodes: {spread(taken)}")


def keys_under_work() -> None:
    draw = random.Random(1)
    tasks = [
        {"name": f"t{at}", "work": draw.randrange(10, 900), "after": [f"t{draw.randrange(at)}"] if at else []}
        for at in range(2000)
    ]
    (SCRATCH / "flow.json").write_text(json.dumps({"tasks": tasks}))
    console = Console("--demo=10000", size=SIZE)
    console.frame()
    print(f"a key while 10,000 nodes are read and judged: {spread(answers_while(console, b'inferring'))}")
    os.write(console.fd, f"5j\ro{SCRATCH}/flow.json\r".encode())
    taken = answers_while(console, b"scheduling")
    os.write(console.fd, b"c")
    print(f"a key while 2,000 tasks are scheduled on them: {spread(taken + answers_while(console, b'scheduling'))}")
    console.quit()


def frames() -> None:
    recording = SCRATCH / "fleet.jsonl"
    kilter("gather", "--demo=10000", "--only", "temps", "-o", recording)
    console = Console("--from", str(recording), size=SIZE)
    console.frame()
    console.frames(5)
    print(f"a whole frame at 10,000 nodes: {spread([console.answer(REPAINT, b'kilter')[0] for _ in range(100)])}")
    print(f"bytes in 5 s when nothing changes: {sum(map(len, console.frames(5)))}")
    console.quit()


def traffic() -> None:
    for size in ((80, 24), SIZE):
        console = Console("--demo=2000", size=size)
        console.frames(12)
        sent = list(map(len, console.frames(20)))
        figures = f"{sum(sent) / 10:.0f} bytes a 2 s round, at most {max(sent)} a frame, {console.peak_mb():.0f} MB"
        print(f"2,000 nodes at {size[0]}x{size[1]}: {figures}")
        console.quit()


if __name__ == "__main__":
    first_frame()
    keys_under_work()
    frames()
    traffic()
