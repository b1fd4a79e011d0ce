"""What `kilter allow weights` gains over a simulated day, beside what Slurm does alone.

python3 tests/bench/balance.py [FIRST_SEED]

Each seed draws a room and a day of jobs. The policy was tuned on none of the seeds from 100 on.
"""

import random
import statistics
import sys
from collections.abc import Iterator
from typing import Any

from common import kilter
from heat import recording

CPUS, SLOTS = 32, 16
# The days; then the nodes, and how much they differ: in °C when idle, and as a share of their rise.
ROOMS = {
    "64 unlike nodes": (40, (64, 2.3, 0.22)),
    "64 like nodes": (10, (64, 1.0, 0.05)),
    "512 unlike nodes": (4, (512, 2.3, 0.22)),
}
COLUMNS = ("variance", "mean_peak", "peak", "mean_wait_minutes", "free_nodes")


def room(rng: random.Random, nodes: int, idles: float, rises: float) -> Iterator[dict[str, Any]]:
    """Enough of a past for each node's profile, which the simulated day takes as its starting point."""
    for node in range(nodes):
        idle, rise = rng.gauss(36, idles), 30 * rng.lognormvariate(0, rises)
        rack, slot = divmod(node, SLOTS)
        for turn in range(24):
            busy = rng.choice((0, 8, 16, 32)) if turn < 23 else 0
            yield {
                "node": f"n{node:04}",
                "time": f"2026-01-05T{turn // 3:02}:{turn % 3 * 20:02}:00Z",
                "labels": {"rack": f"r{rack}", "slot": str(slot + 1)},
                "cpus": CPUS,
                "busy": busy,
                "sensors": [{"kind": "package", "socket": 0, "celsius": idle + rise * busy / CPUS, "crit": 100}],
            }


def main(first: int = 100) -> None:
    for name, (seeds, shape) in ROOMS.items():
        days = []
        for seed in range(first, first + seeds):
            source = recording(room(random.Random(seed), *shape))
            days.append(kilter("place", "--simulate-day", "--from", source, "--seed", seed, "--json").json)
        print(f"\n{name}: {' | '.join(COLUMNS)} | writes a node | days better than least-loaded")
        for policy in days[0]["policies"]:
            own = [day["policies"][policy] for day in days]
            means = " | ".join(f"{statistics.mean(it[column] for it in own):.2f}" for column in COLUMNS)
            writes = sum(it["writes"] for it in own) / sum(day["nodes"] for day in days)
            wins = {
                column: sum(day["policies"][policy][column] < day["policies"]["least-loaded"][column] for day in days)
                for column in COLUMNS[:4]
            }
            print(f"| {policy:16} | {means} | {writes:.0f} | {list(wins.values())} of {seeds} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
