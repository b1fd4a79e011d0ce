#!/usr/bin/env python3
"""What old runs cost: commands and the console's log, after so many runs that each weighed 2,000 nodes.

    runs.py [RUNS...]

Everything runs under a 2 GB limit on address space. A run's journal takes about 1 MB of scratch disk.
"""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from common import KILTER, SCRATCH, kilter
from terminal import Console

NODES = int(os.environ.get("NODES", "2000"))
DEMO = f"--demo={NODES}"
RUNS = SCRATCH / f"state/kilter/demo/demo-{NODES}/runs"


def console() -> str:
    """From its start until the log shows the first run."""
    console = Console(DEMO, size=(80, 24))
    console.frame()
    os.write(console.fd, b"3L")
    while (frame := console.frame(600)) is not None and b"verified" not in frame:
        pass
    assert frame, "the log showed no run"
    ticks = Path(f"/proc/{console.pid}/stat").read_text().rsplit(") ", 1)[1].split()[11:13]
    cost = f"{sum(map(int, ticks)) / os.sysconf('SC_CLK_TCK'):.2f} s, {console.peak_mb():.0f} MB"
    console.quit()
    return cost


def command(*words: str) -> str:
    run = kilter(*words, DEMO)
    return f"{run.cpu:.2f} s, {run.peak_mb:.0f} MB"


def main() -> None:
    sizes = [int(word) for word in sys.argv[1:]] or [20, 200, 2000]
    resource.setrlimit(resource.RLIMIT_AS, (2_048_000_000, 2_048_000_000))
    # One node is in no run, so that no search can end early.
    names = [node["node"] for node in kilter("queue", DEMO, "--json").json["nodes"]]
    weigh = [str(KILTER), "place", "--weights", "-x", names[-1], DEMO, "--yes", "--json"]
    first = json.loads(subprocess.run(weigh, capture_output=True, check=False).stdout)["run"]
    journal = (RUNS / f"{first}.jsonl").read_text()
    steps = len(json.loads(journal.split("\n", 1)[0])["plan"]["steps"])
    print(f"A run has {steps} steps, and its journal {len(journal) / 1e6:.1f} MB. CPU time and peak memory:\n")

    cases = {
        "`queue`": lambda: command("queue"),
        "`place`": lambda: command("place"),
        "`log`": lambda: command("log"),
        "`log -w` a node": lambda: command("log", "-w", names[0]),
        "`log -w` a node in no run": lambda: command("log", "-w", names[-1]),
        "`undo last --dry-run`": lambda: command("undo", "last", "--dry-run"),
        "The console, as far as its log": console,
    }
    costs: dict[str, list[str]] = {name: [] for name in cases}
    made, today = 1, datetime.now(UTC)
    for size in sizes:
        for number in range(made, size):
            day = f'"time":"{today - timedelta(days=number):%Y-%m-%d}'
            copy = re.sub(r'"time":"\d{4}-\d\d-\d\d', day, journal.replace(first, f"{number:08x}", 1))
            (RUNS / f"{number:08x}.jsonl").write_text(copy)
        made = max(made, size)
        for name, measure in cases.items():
            if size == sizes[-1]:
                shutil.rmtree(RUNS / "index-2", ignore_errors=True)
            unindexed = measure()
            costs[name] += [measure()] + [unindexed] * (size == sizes[-1])

    heads = [*(f"{size:,} runs" for size in sizes), f"{sizes[-1]:,}, with no index yet"]
    print("| |", " | ".join(heads), "|\n|---|" + "---|" * len(heads))
    for name, row in costs.items():
        print(f"| {name} |", " | ".join(row), "|")


if __name__ == "__main__":
    main()
