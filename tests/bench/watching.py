#!/usr/bin/env python3
"""What a watcher costs the nodes and its own machine, and how soon a console has attached to it."""

import argparse
import contextlib
import re
import subprocess
import sys
import time
from collections.abc import Iterator

from common import KILTER, SCRATCH, kilter
from console import SIZE, spread
from polling import CONFIG, lab, nodes, nodes_cpu, own_cpu, peers, resident_kb
from terminal import Console

ROUND_SECONDS = 2
REREADS = 5


@contextlib.contextmanager
def watcher(*options: object) -> Iterator[int]:
    """Yields its process id once it has judged every node."""
    child = subprocess.Popen([str(word) for word in (KILTER, "watch", *options)], stdout=subprocess.DEVNULL)
    try:
        while not any(SCRATCH.glob("state/kilter/*/*/watch.sock")):
            if child.poll() is not None:
                sys.exit("the watcher ended")
            time.sleep(0.05)
        kilter("status", *options)
        yield child.pid
    finally:
        child.terminate()
        child.wait()


def on_the_lab(size: int, seconds: float, with_peers: bool) -> None:
    """With the default settings. Needs root."""
    options = "-w", nodes(size), "-F", CONFIG
    with lab(size):
        with watcher(*options) as pid:
            time.sleep(10)
            node, client, start = nodes_cpu(), own_cpu(pid), time.monotonic()
            time.sleep(seconds)
            node, client, spent = nodes_cpu() - node, own_cpu(pid) - client, time.monotonic() - start
            before = nodes_cpu()
            for _ in range(REREADS):
                kilter("drift", *options)
            reread = (nodes_cpu() - before) / size / REREADS
        a_round = client / spent * ROUND_SECONDS
        print(f"watching {size} nodes for {spent:.0f} s, judging and rereading included")
        print(f"  a node                  {100 * node / size / spent:6.3f}% of one core, sshd included")
        print(f"  a node, for a reread    {reread:6.3f} s")
        print(f"  the watcher, a round    {a_round:6.3f} s")
        if with_peers:
            print(f"  which is 1/{peers(size)['clush, warm'] / a_round:.0f} of clush, warm")


def until_shown(console: Console, size: int) -> float:
    """To the first screen that has a problem and all but the nodes that are down."""
    while frame := console.answer("\x0c", b"kilter")[1]:
        text = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|,", "", frame.decode())
        up = re.search(rf"(\d+)/{size} ?up", text)
        if up and int(up[1]) > 0.99 * size and re.search(r"[1-9]\d* ?(problem|critical)", text):
            break
        time.sleep(0.03)
    return time.perf_counter() - console.started


def attaching(size: int) -> None:
    demo = f"--demo={size}"
    with watcher(demo) as pid:
        time.sleep(30)
        taken, cpu = [], []
        for _ in range(7):
            console = Console(demo, size=SIZE)
            console.frame()
            taken.append(until_shown(console, size))
            cpu.append(own_cpu(console.pid))
            console.quit()
            time.sleep(2)
        print(f"an attached console shows {size} nodes and their problems: {spread(taken)}")
        print(f"  its own CPU until then: {spread(cpu)}")
        print(f"  the watcher holds {resident_kb(pid) / 1024:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulated", type=int, default=10_000, help="nodes to attach to; 0 skips it")
    parser.add_argument("--lab", type=int, default=200, help="real nodes to watch; 0 skips it")
    parser.add_argument("--seconds", type=float, default=900, help="how long; one period of rereading")
    parser.add_argument("--no-peers", action="store_true", help="do not run clush")
    args = parser.parse_args()
    # The lab's nodes all share this machine's cores, so they answer late.
    settings = SCRATCH / "config/kilter/config.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text("[timeouts]\nconnect_seconds = 120\nsensor_seconds = 60\nprobe_seconds = 300\n")
    if args.simulated:
        attaching(args.simulated)
    if args.lab:
        on_the_lab(args.lab, args.seconds, not args.no_peers)


if __name__ == "__main__":
    main()
