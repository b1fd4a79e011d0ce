"""Placement's speed beside the cost of reading its input, and triage on public data.

python3 tests/bench/heat.py                       1,000 jobs on 10,000 nodes
python3 tests/bench/heat.py fasrc-snapshot.csv    what triage flags in FASRC's data (docs/benchmarks.md)
"""

import csv
import json
import random
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from common import SCRATCH, kilter

NODES, JOBS, ROUNDS, CPUS, SLOTS = 10_000, 1_000, 5, 32, 40


def recording(lines: Iterable[dict[str, Any]]) -> Path:
    path = SCRATCH / "recording.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def room(rng: random.Random) -> Iterator[dict[str, Any]]:
    for node in range(NODES):
        idle, rise = rng.gauss(36, 2.3), 36 * rng.lognormvariate(0, 0.22)
        rack, slot = divmod(node, SLOTS)
        for turn in range(ROUNDS):
            busy = rng.choice((0, 0, 4, 8) if turn == ROUNDS - 1 else (0, 8, 16, 32))
            celsius = round(idle + rise * busy / CPUS + rng.gauss(0, 0.7))
            yield {
                "node": f"n{node:05}",
                "time": f"2026-01-05T03:{10 * turn:02}:00Z",
                "labels": {"rack": f"r{rack}", "slot": str(slot + 1), "switch": f"s{rack // 2}"},
                "cpus": CPUS,
                "busy": busy,
                "sensors": [{"kind": "package", "socket": 0, "celsius": celsius, "crit": 100}],
            }


def speed() -> None:
    rng = random.Random(1)
    source, path = recording(room(rng)), SCRATCH / "jobs.json"
    jobs = [
        {"name": f"j{n}", "cpus": rng.choice((4, 8, 16)), "nodes": rng.choice((1, 1, 1, 2, 4))}
        for n in range(JOBS)
    ]
    path.write_text(json.dumps({"jobs": jobs}))
    reading = kilter("temps", "--from", source, "--json")
    placing = kilter("place", path, "--from", source, "--json")
    print(f"reading {NODES * ROUNDS} lines alone: {reading.cpu:.2f} CPU-s")
    print(f"placing {JOBS} jobs on {NODES} nodes: {placing.cpu:.2f} CPU-s, {placing.peak_mb:.0f} MB")
    for name, figures in placing.json["predicted"].items():
        print(f"  {name:14} spread {figures['spread']:.2f}  peak {figures['peak']:.1f}  placed {figures['placed']}")


def fasrc_node(row: dict[str, str]) -> dict[str, Any]:
    """The data names no models, so like nodes share a row and a kind of cooling."""
    place = re.fullmatch(r"(holy(?:gpu)?)(\d[a-z])(\d\d)\d+", row["node"])
    cooling = "water" if row["inlet_water_c"] else "air"
    readings = [row[f"cpu{n}_c"] for n in (1, 2, 3, 4)]
    line: dict[str, Any] = {
        "node": row["node"],
        "time": "2025-05-30T13:34:00Z",
        "labels": {"rack": place[2] + place[3]} if place else {},
        "facts": {"hw/product": f"{place[1] + place[2] if place else 'other'} {cooling}"},
        "sensors": [{"kind": "package", "socket": n, "celsius": float(c)} for n, c in enumerate(readings) if c],
    }
    power = {"watts": row["cpu_w"], "inlet": row["inlet_water_c"] or row["ambient_c"]}
    return line | {name: float(figure) for name, figure in power.items() if figure}


def trial(snapshot: Path) -> None:
    with snapshot.open(newline="") as file:
        rows = {row["node"]: row for row in csv.DictReader(file)}
    incidents = kilter("hot", "--from", recording(map(fasrc_node, rows.values())), "--json").json["incidents"]
    for it in incidents:
        row, above = rows[it["worst"]], it["above_peers"]
        print(
            f"{it['cause']:5} {it['probability']:.2f} {len(it['nodes']):3} nodes, worst {it['worst']:16}",
            f"{row['cpu1_c']}/{row['cpu2_c']} C at {row['cpu_w']} W,",
            "no peers" if above is None else f"{above:+.0f} on peers",
        )
    flagged = Counter(it["cause"] for it in incidents for _ in it["nodes"])
    print(f"{len(incidents)} incidents on {flagged.total()} of {len(rows)} nodes: {dict(flagged)}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        trial(Path(sys.argv[1]))
    else:
        speed()
