#!/usr/bin/env python3
"""`kilter watch` on the healthy nodes of the demo, under a clock that runs fast.

Needs Debian's libfaketime. Usage: week.py [NODES] [SPEED] [HOURS]
"""

import collections
import glob
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from common import KILTER, SCRATCH, kilter

REPORTS = 7
# Up to this speed, polling keeps its usual pace.
USUAL_PACE = 240
# A round a second at the usual speed. Fewer samples are stored than at the usual pace, whose day history's own test measures.
SETTINGS = "[polling]\nround_seconds = 1800\ncores_seconds = 3600\nothers_seconds = 7200\ngpu_seconds = 3600\nfacts_seconds = 86400\n"
SETTINGS += "[timeouts]\nsensor_seconds = 3600\nprobe_seconds = 3600\n"


def faulty(demo: str) -> list[str]:
    """The nodes on which the demo has planted something. Half a rollout is a whole side."""
    problems = kilter("status", demo, "--json", "--state", SCRATCH / "first").json["problems"]
    return sorted({node for it in problems if it["severity"] != "note" for node in it["nodes"]})


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def main(size: int = 3_900, speed: int = 1_800, hours: int = 168) -> None:
    demo, events = f"--demo={size}", SCRATCH / "events"
    left_out = faulty(demo)
    settings = SCRATCH / "config/kilter/config.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text(SETTINGS if speed > USUAL_PACE else "")
    (library,) = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    fast = os.environ | {"LD_PRELOAD": library, "FAKETIME": f"+0 x{speed}"}
    print(f"{size - len(left_out)} healthy nodes, at {speed} times the speed")
    with events.open("w") as out:
        watcher = subprocess.Popen([KILTER, "watch", demo, "--json", "-x", ",".join(left_out)], stdout=out, env=fast)
    try:
        for report in range(1, REPORTS + 1):
            time.sleep(3_600 * hours / REPORTS / speed)
            told = [json.loads(line) for line in events.read_text().splitlines()]
            opened = [it["problem"] for it in told if it["event"] == "opened" and it["problem"]["severity"] != "note"]
            stored = sum(path.stat().st_size for path in (SCRATCH / "state").rglob("*") if path.is_file())
            sizes = f"{resident_mb(watcher.pid):.0f} MB resident, {stored / 1e6:.0f} MB stored"
            print(f"hour {hours * report / REPORTS:.1f}: {sizes}, {len(opened)} problems", flush=True)
    finally:
        watcher.kill()
        watcher.wait()
    print(dict(collections.Counter(problem["kind"] for problem in opened)))
    for problem in [it for it in opened if it["kind"] != "unjudged"][:20]:
        print(problem["kind"], len(problem["nodes"]), problem["summary"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
