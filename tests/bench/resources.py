"""Sensing, selection and discovery, each beside a baseline. Name some of them, or run all.

resources.py [sense] [select] [discover]
resources.py link    needs root, and a network namespace of its own: unshare --net
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from common import KILTER, SCRATCH, kilter
from polling import CONFIG, LAB, lab


def recording(lines: Iterable[dict[str, Any]]) -> Path:
    path = SCRATCH / "nodes.jsonl"
    path.write_text(
        "".join(
            json.dumps({"time": "2026-01-05T03:00:00Z", **it}) + "\n" for it in lines
        )
    )
    return path


def sense() -> None:
    def flops() -> list[float]:
        return [
            kilter("sense", "--local", "--json").json["metrics"]["flops"]
            for _ in range(50)
        ]

    alone = flops()
    rivals = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"])
        for _ in os.sched_getaffinity(0)
    ]
    try:
        crowded = flops()
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    usual = statistics.median(alone)
    near = sum(abs(value / usual - 1) <= 0.05 for value in alone)
    print(f"sense: {usual:.0f} WMFLOPS, deviation {statistics.stdev(alone) / usual:.1%}, {near} of 50 within 5%")
    print(
        f"  beside a busy loop on each CPU: {statistics.median(crowded) / usual:.0%} of it"
    )


def link() -> None:
    """A lab node's link, which the kernel holds to known rates."""
    if subprocess.check_output(["ip", "link", "show", "up"]):
        sys.exit("this slows the loopback interface; run it under `unshare --net`")
    subprocess.run(["ip", "link", "set", "lo", "up", "mtu", "9000"], check=True)
    os.environ["LAB_NETNS"] = "0"
    with lab(1):
        shutil.copy(KILTER, LAB / "nodes/node0001/home/kilter")
        for megabits in (100, 1000, 5000):
            shape = f"tc qdisc replace dev lo root tbf rate {megabits}mbit burst 64k latency 5ms"
            subprocess.run(shape.split(), check=True)
            node = ("-w", "node0001", "-F", CONFIG, "--state", SCRATCH / str(megabits), "--json")
            kilter("sense", *node, "--link", "--busy", "--yes", "--scratch", "/tmp", "--program", "/home/kilter")
            measured = kilter("forecast", *node, "--metric", "link").json["series"][0]["last"]
            print(f"link held to {megabits / 8:.1f} MB/s: {measured:.1f} MB/s")


def select() -> None:
    """Jobs of 8 nodes arrive before any new measurement. Those on one node share it equally."""
    rng, size, jobs = random.Random(1), 8, 12
    kinds = [1000] * 150 + [780] * 200 + [550] * 150
    speed = {f"n{at}": kind * rng.gauss(1, 0.01) for at, kind in enumerate(kinds)}
    seen = {node: value * rng.gauss(1, 0.015) for node, value in speed.items()}
    path = recording(
        {"node": node, "metrics": {"flops": value}} for node, value in seen.items()
    )
    asked = ("select", "-n", size, "--prefer", "flops=1", "--from", path, "--json")
    ways: dict[str, Callable[[int], list[str]]] = {
        "kilter": lambda seed: kilter(*asked, "--seed", seed).json["selected"],
        "top-N": lambda _: sorted(seen, key=seen.__getitem__)[-size:],
        "random": lambda _: rng.sample(list(seen), size),
    }
    print(f"select: {jobs} jobs of {size} on {len(speed)} nodes, mean of 10 trials")
    for name, way in ways.items():
        trials = []
        for trial in range(10):
            chosen = [way(trial * jobs + job) for job in range(jobs)]
            load = Counter(node for nodes in chosen for node in nodes)
            lone = statistics.fmean(
                min(speed[node] for node in nodes) for nodes in chosen
            )
            shared = statistics.fmean(
                speed[node] / load[node] for nodes in chosen for node in nodes
            )
            trials.append((lone, shared, max(load.values()), len(load)))
        lone, shared, most, used = map(statistics.fmean, zip(*trials, strict=True))
        print(
            f"  {name:7} a job's slowest node {lone:4.0f}; delivered a node, shared {shared:4.0f};"
            f" most jobs on a node {most:4.1f}; nodes used {used:.0f}"
        )
    metrics = ("flops", "memory", "io", "net")
    path = recording(
        {"node": f"n{at}", "metrics": {m: rng.uniform(1, 9) for m in metrics}}
        for at in range(10_000)
    )
    run = kilter(
        "select",
        "-n",
        100,
        "--prefer",
        ",".join(f"{m}=1" for m in metrics),
        "--from",
        path,
        "--json",
    )
    print(f"  10,000 nodes, 4 metrics: {run.cpu:.2f} CPU-s, {run.peak_mb:.0f} MB")


def fleet(size: int, rng: random.Random) -> dict[str, dict[str, Any]]:
    return {
        f"n{at}": {
            "labels": {"switch": f"s{at // 40}"}
            | ({"pool": "partner"} if at >= size * 0.8 else {}),
            "facts": {
                "hw/gpus": rng.choice("04"),
                "mount/archive": rng.choice(("nfs", "nfs", "none")),
            },
        }
        for at in range(size)
    }


def disturbance(name: str, victim: str, rng: random.Random) -> dict[str, Any]:
    choices: list[dict[str, Any]] = [
        {"request": name, "event": "spawn", "nodes": rng.randint(1, 12)},
        {"request": name, "event": "communicate", "same": "switch"},
        {"request": name, "event": "interact", "needs": {"mount/archive": "nfs"}},
        {"event": "lost", "node": victim},
    ]
    return rng.choice(choices)


def answer(path: Path, events: list[dict[str, Any]]) -> tuple[list[Any], float]:
    run = kilter(
        "discover",
        "--from",
        path,
        stdin="".join(json.dumps(it) + "\n" for it in events),
    )
    return [json.loads(line)["requests"] for line in run.out.splitlines()], run.cpu


def discover() -> None:
    """A frozen search keeps the answer that it found for the request as first made."""
    rng, served, trials = random.Random(1), Counter[str](), 200
    nodes = fleet(400, rng)
    path = recording({"node": name, **node} for name, node in nodes.items())
    for _ in range(trials):
        events: list[dict[str, Any]] = [
            {
                "request": name,
                "nodes": rng.randint(2, 12),
                "needs": {"hw/gpus": rng.choice("04")},
            }
            for name in "bcdefgha"
        ]
        first = events[-1]
        frozen = answer(path, events)[0][-1]["a"]["nodes"]
        changes = [
            disturbance("a", rng.choice(frozen), rng) for _ in range(rng.randint(1, 3))
        ]
        last = answer(path, events + changes)[0][-1]
        count = sum(it.get("nodes", 0) for it in [first, *changes])
        needs = {
            key: value
            for it in [first, *changes]
            for key, value in it.get("needs", {}).items()
        }
        gone = {it.get("node") for it in changes} | {
            n for name in "bcdefgh" for n in last[name].get("nodes", [])
        }
        groups: dict[str, set[str]] = {}
        for name, node in nodes.items():
            if name not in gone and needs.items() <= node["facts"].items():
                together = any("same" in it for it in changes)
                groups.setdefault(
                    node["labels"]["switch"] if together else "", set()
                ).add(name)
        served["servable"] += any(len(group) >= count for group in groups.values())
        for way, got in (
            ("kilter", set(last["a"].get("nodes", []))),
            ("frozen", set(frozen)),
        ):
            served[way] += len(got) == count and any(
                got <= group for group in groups.values()
            )
    print(
        f"discover: of {trials} disturbed requests",
        ", ".join(f"{k} {v / trials:.0%}" for k, v in served.items()),
    )

    nodes = fleet(10_000, rng)
    path = recording({"node": name, **node} for name, node in nodes.items())
    events = [
        {"request": f"q{at}", "nodes": rng.randint(4, 24), "needs": {"hw/gpus": "4"}}
        for at in range(100)
    ]
    events += [
        disturbance(f"q{rng.randrange(100)}", f"n{rng.randrange(3_000)}", rng)
        for _ in range(400)
    ]
    (answers, cpu), (_, start) = answer(path, events), answer(path, [])
    waiting = sum(it["status"] == "waiting" for it in answers[-1].values())
    each = 1e3 * (cpu - start) / len(events)
    print(
        f"  10,000 nodes, 100 requests ({waiting} end waiting): {each:.2f} CPU-ms an event"
    )


def main() -> None:
    if sys.argv[1:] == ["link"]:
        link()
        return
    for part in (sense, select, discover):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()


if __name__ == "__main__":
    main()
