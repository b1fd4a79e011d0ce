#!/usr/bin/env python3
"""`kilter exec` beside `clush -b` on the SSH lab: one command, with its output folded. Needs root."""

import argparse
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable

from common import KILTER, SCRATCH, kilter, timed
from polling import CONFIG, lab, nodes, own_cpu
from terminal import Console

COMMAND = "uname -r"
JOURNALS = "state/kilter/clusters/*/commands/*.jsonl"

Figures = tuple[float, float]


def once(size: int, *command: object) -> Figures:
    """Wall seconds and client CPU seconds."""
    start = time.monotonic()
    run = timed(*command, "-w", nodes(size), COMMAND)
    # Kilter prints a group in parts, as its nodes answer.
    if sum(map(int, re.findall(r"^node\S+ \((\d+)\)", run.out, re.MULTILINE))) != size:
        sys.exit(f"{command[0]} did not fold every node:\n{run.out}")
    return time.monotonic() - start, run.cpu


def in_console(console: Console, size: int) -> Figures:
    """From the confirming key to the journal's last line, while polling goes on."""
    earlier = set(SCRATCH.glob(JOURNALS))
    os.write(console.fd, f"1E{COMMAND}\r".encode())
    console.frames(2)
    start, cpu = time.monotonic(), own_cpu(console.pid)
    os.write(console.fd, f"{size}\r".encode())
    while time.monotonic() < start + 120:
        console.frames(0.01)
        for journal in set(SCRATCH.glob(JOURNALS)) - earlier:
            if (text := journal.read_text()).count("\n") == 2:
                endings = json.loads(text.splitlines()[1])["endings"]
                if [(it["status"], it["nodes"]) for it in endings] != [(0, nodes(size))]:
                    sys.exit(f"the console did not run it on every node: {endings}")
                figures = time.monotonic() - start, own_cpu(console.pid) - cpu
                console.frames(2)  # until the screen, too, knows that it has ended
                return figures
    sys.exit("the console's command did not end")


def report(name: str, runs: int, measure: Callable[[], Figures]) -> None:
    walls, cpus = zip(*(measure() for _ in range(runs)), strict=True)
    spread = f"{min(walls):.2f} to {max(walls):.2f}"
    print(f"{name:42}{statistics.median(walls):6.2f} s ({spread}){statistics.median(cpus):7.2f} s CPU")


def questions(size: int, runs: int) -> None:
    """On the demo, whose nodes are simulated in the same process."""
    demo = f"--demo={size}"
    kilter("fix", demo, "-o", SCRATCH / "plan.json")
    time.sleep(1)
    since = time.strftime("%FT%TZ", time.gmtime())
    kilter("apply", SCRATCH / "plan.json", demo, "--yes")

    def ask(*words: object) -> Figures:
        start = time.monotonic()
        run = kilter(*words, demo)
        return time.monotonic() - start, run.cpu

    report(f"get kernel/release, {size} simulated nodes", runs, lambda: ask("get", "kernel/release"))
    report(f"diff --since, {size} simulated nodes", runs, lambda: ask("diff", "--since", since))
    report("get --keys", runs, lambda: ask("get", "--keys"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--simulated", type=int, default=2000, help="nodes for get and diff --since")
    args = parser.parse_args()
    size, runs = args.nodes, args.runs
    kept = f"-F {CONFIG} -oControlMaster=auto -oControlPersist=10m -oControlPath={SCRATCH}/%%n.ssh"
    clush = "clush", "-b", "-S", "-t", 0
    questions(args.simulated, runs)
    with lab(size):
        report("kilter exec, logging in", runs, lambda: once(size, KILTER, "exec", "--yes", "-F", CONFIG))
        report("clush -b, logging in", runs, lambda: once(size, *clush, "-o", f"-F {CONFIG}"))
        console = Console("-w", nodes(size), "-F", str(CONFIG), size=(80, 24))
        console.frames(5 + size / 4)  # for the first reading of every node's configuration
        os.write(console.fd, b"V")
        report("kilter's console, on open connections", runs, lambda: in_console(console, size))
        console.quit()
        once(size, *clush, "-o", kept)
        report("clush -b, with ControlPersist", runs, lambda: once(size, *clush, "-o", kept))
        report("the same, all nodes at once", runs, lambda: once(size, *clush, "-f", size, "-o", kept))


if __name__ == "__main__":
    main()
