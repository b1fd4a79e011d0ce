#!/usr/bin/env python3
"""Resolving large organizations, beside the definition written out in Python."""

import random
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

from common import SCRATCH, kilter

POLICIES: dict[str, Callable[[list[int]], int]] = {"sum": sum, "min": min, "max": max}
PROPERTIES = {f"p{n}": list(POLICIES)[n % len(POLICIES)] for n in range(20)}


def write(parents: list[list[int]], stated: float) -> Path:
    """Each unit comes after its parents, and the first states every property."""
    rng = random.Random(1)
    lines = ["[policy]", *(f'{name} = "{policy}"' for name, policy in PROPERTIES.items())]
    for unit, above in enumerate(parents):
        names = [name for name in PROPERTIES if unit == 0 or rng.random() < stated]
        values = ", ".join(f"{name} = {rng.randrange(1, 500)}" for name in names)
        lines += [f"[unit.u{unit}]", f"parents = {[f'u{up}' for up in above]}"]
        lines.append(f"set = {{ {values} }}")
    path = SCRATCH / "org.toml"
    path.write_text("\n".join(lines))
    return path


def baseline(path: Path, last: str) -> tuple[float, dict[str, int]]:
    """Its CPU time for all units, and the values of one."""
    start = time.process_time()
    units = tomllib.loads(path.read_text())["unit"]
    answers = {}
    for name, policy in PROPERTIES.items():
        sources: dict[str, dict[str, int]] = {}
        values = {}
        for unit, table in units.items():
            found = {unit: table["set"][name]} if name in table["set"] else {}
            for parent in [] if found else table["parents"]:
                found |= sources[parent]
            sources[unit], values[unit] = found, POLICIES[policy](list(found.values()))
        answers[name] = values[last]
    return time.process_time() - start, answers


def measure(title: str, parents: list[list[int]], stated: float) -> None:
    path, last = write(parents, stated), f"u{len(parents) - 1}"
    # Showing one unit resolves them all. Checking also finds and words every broken promise.
    run, check = (
        sorted((kilter("org", *words, path) for _ in range(5)), key=lambda run: run.cpu)[2]
        for words in (("show", "--unit", last, "--json"), ("check",))
    )
    shown = run.json["units"][last]
    seconds, answers = baseline(path, last)
    if answers != {name: cell["value"] for name, cell in shown.items()}:
        raise SystemExit(f"{title}: the answers differ")
    print(f"{title:24} kilter {run.cpu:5.2f} s, {run.peak_mb:4.0f} MB   baseline {seconds:6.2f} s", end="")
    print(f"   org check {check.cpu:5.2f} s ({check.out.splitlines()[-1]})")


def main() -> None:
    rng = random.Random(1)
    web = [rng.sample(range(u), min(u, rng.choice((1, 1, 2, 3)))) for u in range(100_000)]
    measure("100,000 units", web, 0.2)
    measure("a chain 10,000 deep", [[], *([u] for u in range(9_999))], 0)
    diamonds: list[list[int]] = [[]]
    for top in range(0, 9_000, 3):
        diamonds += [[top], [top], [top + 1, top + 2]]
    measure("3,000 stacked diamonds", diamonds, 0)


if __name__ == "__main__":
    main()
