"""Reading a recording of 10,000 nodes by 500 facts, beside Python's json module; and long ones."""

import json
import random
import time

from common import SCRATCH, kilter

NODES, KEYS = 10_000, 500


def wide() -> None:
    chance = random.Random(1)
    keys = [f"sysctl/net.ipv4.setting_{number}" for number in range(KEYS)]
    chance.shuffle(keys)
    kinds = [{key: str(chance.choice([0, 1, 4096, 212992])) for key in keys} for _ in range(4)]
    path = SCRATCH / "fleet.jsonl"
    with path.open("w") as file:
        for node in range(NODES):
            # Ten keys have a value of each node's own, and one in 50 nodes lacks a key.
            facts = chance.choice(kinds) | {key: str(chance.random()) for key in keys[:10]}
            if node % 50 == 0:
                del facts[chance.choice(keys)]
            line = {"node": f"cn{node:05}", "time": "2026-01-05T03:00:00Z", "facts": facts}
            print(json.dumps(line), file=file)

    def python() -> float:
        start = time.process_time()
        with path.open() as file:
            for text in file:
                json.loads(text)
        return time.process_time() - start

    peer = min(python() for _ in range(3))
    ours = min((kilter("hosts", "--from", path) for _ in range(3)), key=lambda run: run.cpu)
    assert ours.out.strip() == f"cn[00000-{NODES - 1:05}]"
    print(f"{path.stat().st_size / 1e6:.0f} MB; least of three runs")
    print(f"json.loads  {peer:.2f} CPU-s")
    print(f"kilter      {ours.cpu:.2f} CPU-s ({ours.cpu / peer:.2f}x), {ours.peak_mb:.0f} MB")


def long() -> None:
    """200 nodes, each line with 34 sensors and 500 facts, of which one counts the rounds."""
    facts = {f"sysctl/net.ipv4.setting_{number}": "1" for number in range(KEYS)}
    sensors = [{"kind": "core", "socket": core // 17, "index": core % 17, "celsius": 60} for core in range(34)]
    path = SCRATCH / "night.jsonl"
    for rounds in (60, 600):
        with path.open("w") as file:
            for number in range(rounds):
                when = f"2026-01-05T{number // 60:02}:{number % 60:02}:00Z"
                for node in range(200):
                    own = facts | {"hw/uptime": f"{node}.{number}"}
                    line = {"node": f"cn{node:03}", "time": when, "cpus": 34, "busy": 9, "sensors": sensors}
                    print(json.dumps(line | {"facts": own}), file=file)
        for command in ("temps", "hot", "drift"):
            run = kilter(command, "--from", path)
            size = f"{rounds} rounds, {path.stat().st_size / 1e6:.0f} MB"
            print(f"{size}: {command:5} {run.cpu:.1f} CPU-s, {run.peak_mb:.0f} MB")


if __name__ == "__main__":
    wide()
    long()
