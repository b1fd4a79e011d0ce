"""Schedule lengths against a peer's, HEFT's speed, and what qos and stochastic gain.

Usage: schedule.py [FOLDER]

FOLDER holds workflows named NAME-ccrRATIO.json, and reference.json, which gives each one's
`saga_best`: the shortest makespan of SAGA's schedulers. Without it, only generated cases run.
"""

import json
import random
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from common import SCRATCH, Run, kilter


def against_saga(folder: Path) -> None:
    reference = json.loads((folder / "reference.json").read_text())
    rows: dict[tuple[float, str], list[tuple[float, float, float]]] = defaultdict(list)
    for name, case in reference.items():
        if "saga_best" not in case:
            continue
        for algorithm in ("heft", "ldbs", "search"):
            run = kilter("schedule", folder / f"{name}.json", "--algorithm", algorithm, "--json")
            row = (run.json["makespan"] / case["saga_best"], 1 + run.json["gap"], run.cpu)
            rows[float(name.rpartition("ccr")[2]), algorithm].append(row)
    print("ratio  algorithm  cases  of SAGA's best  worst  of the bound  CPU-s")
    for (ratio, algorithm), cases in sorted(rows.items()):
        lengths, bounds, cpu = zip(*cases, strict=True)
        print(
            f"{ratio:<5}  {algorithm:9}  {len(cases):5}  {statistics.geometric_mean(lengths):14.3f}"
            f"  {max(lengths):5.3f}  {statistics.geometric_mean(bounds):12.3f}"
            f"  {statistics.median(cpu):5.2f}"
        )


def generated(tasks: list[dict[str, object]], machines: int, *options: str) -> Run:
    draw = random.Random(machines)
    hosts = [
        {"name": f"m{at}", "speed": draw.uniform(1, 4), "security": at % 3, "price": 20 * (at % 4)}
        for at in range(machines)
    ]
    path = SCRATCH / "workflow.json"
    path.write_text(json.dumps({"machines": hosts, "bandwidth": 1, "tasks": tasks}))
    return kilter("schedule", path, "--json", *options)


def large(draw: random.Random) -> None:
    tasks: list[dict[str, object]] = [
        {
            "name": f"t{at}",
            "work": draw.uniform(1, 100),
            "output": draw.uniform(0, 40),
            "after": [f"t{p}" for p in draw.sample(range(max(0, at - 1000), at), min(at, 3))],
        }
        for at in range(10_000)
    ]
    run = generated(tasks, 100, "--algorithm", "heft")
    print(f"heft, 10,000 tasks on 100 machines: {run.cpu:.2f} CPU-s, {run.peak_mb:.0f} MB")


def demanding(draw: random.Random) -> None:
    tasks: list[dict[str, object]] = [
        {
            "name": f"t{at}",
            "work": draw.uniform(10, 200),
            "versions": [{"accuracy": 0.7, "scale": 0.5}],
            "demands": {
                "deadline": draw.uniform(50, 600),
                "security": draw.randrange(3),
                "accuracy": draw.uniform(0.4, 1),
                "priority": draw.choice([1, 2, 4, 8]),
            },
        }
        for at in range(200)
    ]
    for score in generated(tasks, 8, "--algorithm", "qos").json["service"]:
        ratio, utility = score["success_ratio"], score["net_utility"]
        print(f"{score['method']}: {ratio:.0%} served, net utility {utility:.0f}")


def uncertain(draw: random.Random) -> None:
    tasks: list[dict[str, object]] = [
        {
            "name": f"t{at}",
            "work": draw.uniform(10, 200),
            "distribution": {"kind": "gamma", "cv": draw.choice([0.05, 0.05, 0.8])},
        }
        for at in range(40)
    ]
    usual = [{"name": task["name"], "work": task["work"]} for task in tasks]
    for spread, own in (("unlike spreads", tasks), ("the default spread", usual)):
        for objective, options in (("mean", []), ("95th percentile", ["--quantile", "0.95"])):
            gain = generated(own, 8, "--algorithm", "stochastic", *options).json["forecast"]["gain"]
            print(f"stochastic, {spread}: {objective} {gain:.1%} below that of planning on means")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        against_saga(Path(sys.argv[1]))
    for trial in (large, demanding, uncertain):
        trial(random.Random(1))
