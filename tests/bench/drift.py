#!/usr/bin/env python3
"""Drift on generated clusters: accuracy beside a vote, and speed beside Python's JSON parser."""

import json
import random
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from common import SCRATCH, kilter

Pairs = set[tuple[str, str]]
RACK = 32
# Model, role, memory in GB, and share of the nodes.
BATCHES = [
    ("SR630", "work", 192, 0.50),
    ("SR645", "work", 256, 0.26),
    ("SR645", "work", 1024, 0.06),
    ("SR675", "gpu", 768, 0.10),
    ("SR630", "viz", 192, 0.04),
    ("SR645", "viz", 256, 0.04),
]
# What a key's right value depends on, and how many keys of every 100 do so.
CAUSES = {"nothing": 78, "model": 10, "role": 4, "both": 2, "rack": 2, "memory": 2, "host": 2}


@dataclass(frozen=True)
class Machine:
    name: str
    model: str
    role: str
    memory_gb: int
    rack: int

    def value(self, cause: str, rng: random.Random) -> str:
        if cause == "memory":
            return str(self.memory_gb * 9_000 - rng.randrange(40))
        if cause == "host":
            return f"{rng.getrandbits(40):x}"
        values = {"model": self.model, "role": self.role, "both": self.role + self.model}
        return f"10.{self.rack}.0.1" if cause == "rack" else values.get(cause, "1")


def machines(size: int) -> Iterator[Machine]:
    number = 0
    for model, role, memory_gb, share in BATCHES:
        for _ in range(round(size * share)):
            yield Machine(f"{role}{number:05}", model, role, memory_gb, number // RACK)
            number += 1


def generate(size: int, keys: int, seed: int) -> tuple[Path, Pairs]:
    """A recording with 60 faults. Where it can be, the wrong value is right on some other node."""
    rng, fleet = random.Random(seed), list(machines(size))
    causes = {
        f"site/{cause}.{n}": cause
        for cause, share in CAUSES.items()
        for n in range(share * keys // 100)
    }
    faults: dict[tuple[str, str], str] = {}
    for key in rng.sample([key for key, cause in causes.items() if cause != "host"], 60):
        machine = rng.choice(fleet[: len(fleet) // RACK * RACK])
        wrong = rng.choice(fleet).value(causes[key], rng)
        borrowed = causes[key] != "memory" and wrong != machine.value(causes[key], rng)
        faults[machine.name, key] = wrong if borrowed else "0"
    path = SCRATCH / "recording.jsonl"
    with path.open("w") as file:
        for machine in fleet:
            facts = {
                k: faults.get((machine.name, k)) or machine.value(c, rng) for k, c in causes.items()
            }
            facts["hw/product"] = machine.model
            facts["hw/memory_kb"] = str(machine.memory_gb * 1_020_000 - rng.randrange(4_000))
            line = {"node": machine.name, "time": "2026-03-02T12:00:00Z", "facts": facts}
            print(json.dumps(line | {"labels": {"rack": f"r{machine.rack}"}}), file=file)
    return path, set(faults)


def vote(path: Path) -> Pairs:
    """The baseline: whoever is outvoted by a majority of the same hardware model."""
    models = defaultdict(list)
    for line in map(json.loads, path.read_text().splitlines()):
        models[line["facts"]["hw/product"]].append(line)
    flagged: Pairs = set()
    for lines in models.values():
        for key in lines[0]["facts"]:
            winner, votes = Counter(line["facts"][key] for line in lines).most_common(1)[0]
            if 2 * votes > len(lines):
                flagged |= {(line["node"], key) for line in lines if line["facts"][key] != winner}
    return flagged


def rates(flagged: Pairs, faults: Pairs) -> str:
    right = len(flagged & faults)
    return f"precision {right / max(len(flagged), 1):.3f} recall {right / len(faults):.3f}"


def main() -> None:
    for size, keys in (200, 500), (2_000, 500), (10_000, 500):
        path, faults = generate(size, keys, seed=size)
        run = kilter("drift", "--from", path, "--json")
        found = {(node, row["key"]) for row in run.json["findings"] for node in row["nodes"]}
        start = time.process_time()
        with path.open() as file:
            deque(map(json.loads, file), maxlen=0)
        parsing = time.process_time() - start
        print(f"{size} nodes x {keys} keys")
        print(f"  kilter  {rates(found, faults)}  {run.cpu:.2f} CPU-s  {run.peak_mb:.0f} MB")
        print(f"  vote    {rates(vote(path), faults)}")
        print(f"  Python parses the recording in {parsing:.2f} CPU-s")


if __name__ == "__main__":
    main()
