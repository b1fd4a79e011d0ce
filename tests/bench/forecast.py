"""`kilter forecast` beside the last value, yesterday's value and fitted smoothing.

forecast.py                     a simulated load that keeps office hours
forecast.py FILE.csv ...        tables with `timestamp` and `value`, five minutes apart
forecast.py RECORDING.jsonl     each node's temperature and load, through `--from`

Forecasts are made in the second half of each series, from what came before. Figures are Kilter's mean
absolute error as a share of the baseline's.
"""

import csv
import json
import math
import random
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from common import SCRATCH, kilter

HOUR, DAY = 12, 288
ORIGINS = 40


@dataclass
class Errors:
    own: float = 0
    last: float = 0
    yesterday: float = 0
    held: list[bool] = field(default_factory=list)

    def add(self, forecast: Any, came: float, last: float, yesterday: float) -> None:
        self.own += abs(forecast["value"] - came)
        self.last += abs(last - came)
        self.yesterday += abs(yesterday - came)
        if forecast["low"] is not None:
            self.held.append(forecast["low"] - 1e-9 <= came <= forecast["high"] + 1e-9)


def office(seed: int) -> list[float]:
    """Four weeks from a Monday. People come and go at about nine and five, and no two days are as busy."""
    rng, noise, values = random.Random(seed), 0.0, []
    for day in range(28):
        start, end = rng.gauss(9, 0.25), rng.gauss(17, 0.5)
        busy = rng.gauss(60, 5) if day % 7 < 5 else 0
        for step in range(DAY):
            hour = step / HOUR
            share = 1 / (1 + math.exp(4 * (start - hour))) / (1 + math.exp(4 * (hour - end)))
            noise = 0.7 * noise + rng.gauss(0, 3)
            values.append(max(0, 15 + busy * share + noise))
    return values


def smoothing(values: list[float], gain: float) -> list[float]:
    level, errors = values[0], []
    for value in values:
        errors.append(abs(value - level))
        level += gain * (value - level)
    return errors


def ask(values: list[float], steps: int) -> Any:
    monday, path = datetime(2026, 1, 5, tzinfo=UTC), SCRATCH / "series.csv"
    rows = (f"{(monday + timedelta(minutes=5 * at)).isoformat()},{it}\n" for at, it in enumerate(values))
    path.write_text("timestamp,value\n" + "".join(rows))
    return kilter("forecast", path, "--horizon", steps, "--json").json


def tables(all_values: list[list[float]]) -> None:
    ratios = []
    scores: dict[int, list[Errors]] = {HOUR: [], DAY: []}
    for values in all_values:
        half = len(values) // 2
        _, gain = min((sum(e * e for e in smoothing(values[:half], g / 200)), g / 200) for g in range(201))
        made = ask(values, 1)["forecasts"]
        error = sum(abs(a - b) for a, b in zip(made[half:], values[half:], strict=True))
        ratios.append(error / sum(smoothing(values, gain)[half:]))
        for all_errors in scores.values():
            all_errors.append(Errors())
        for now in random.Random(1).sample(range(half, len(values) - DAY), ORIGINS):
            ahead = ask(values[: now + 1], DAY)["horizon"]
            for steps, all_errors in scores.items():
                all_errors[-1].add(ahead[steps - 1], values[now + steps], values[now], values[now + steps - DAY])
    mean = statistics.geometric_mean
    print(f"{len(all_values)} series; one step ahead: {mean(ratios):.3f} of fitted smoothing's")
    for steps, all_errors in scores.items():
        wins = sum(it.own < min(it.last, it.yesterday) for it in all_errors)
        print(
            f"  {steps // HOUR} h ahead: {mean(it.own / it.last for it in all_errors):.2f} of the last value's,"
            f" {mean(it.own / it.yesterday for it in all_errors):.2f} of yesterday's; beats both on {wins};"
            f" bands held {statistics.fmean(held for it in all_errors for held in it.held):.2f}"
        )


def recording(path: Path) -> None:
    """An hour ahead. Errors are summed over the nodes."""
    lines = path.read_text().splitlines()
    rounds, seen = [], {}
    for line in map(json.loads, lines):
        rounds.append(round(datetime.fromisoformat(line["time"]).timestamp() / 300))
        seen[line["node"], "temperature", rounds[-1]] = max(it["celsius"] for it in line["sensors"])
        if "busy" in line:
            seen[line["node"], "load", rounds[-1]] = 100 * line["busy"] / line["cpus"]
    scores: dict[str, Errors] = defaultdict(Errors)
    for now in range((min(rounds) + max(rounds)) // 2, max(rounds) - HOUR, HOUR):
        early = SCRATCH / "early.jsonl"
        early.write_text("".join(f"{line}\n" for line, at in zip(lines, rounds, strict=True) if at <= now))
        for it in kilter("forecast", "--from", early, "--horizon", "1h", "--json").json["series"]:
            if (came := seen.get((it["node"], it["metric"], now + HOUR))) is not None:
                scores[it["metric"]].add(it["end"], came, it["last"], it["last"])
    for metric, errors in scores.items():
        held = statistics.fmean(errors.held)
        print(f"{metric}, 1 h ahead: {errors.own / errors.last:.2f} of the last value's; bands held {held:.2f}")


def main() -> None:
    paths = [Path(word) for word in sys.argv[1:]]
    if not paths:
        tables([office(seed) for seed in range(101, 106)])
    elif paths[0].suffix == ".jsonl":
        recording(paths[0])
    else:
        tables([[float(row["value"]) for row in csv.DictReader(it.read_text().splitlines())] for it in paths])


if __name__ == "__main__":
    main()
