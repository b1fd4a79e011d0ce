"""Fits the weights of rules/heat/triage.mln, and scores `kilter hot`.

python3 tests/bench/triage.py fit                          rewrites the weights; build again afterwards
python3 tests/bench/triage.py score                        on simulated rooms of other seeds
python3 tests/bench/triage.py real FILE MINUTES [NODE]     a look at a recording every MINUTES; NODE is known bad
"""

import bisect
import json
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import rooms
from common import PROJECT, SCRATCH, kilter

MODEL = PROJECT / "rules/heat/triage.mln"
FITTED_SEEDS, SCORED_SEEDS = range(40), range(1000, 1025)
# A warm room would otherwise outvote forty bad fans.
MOST_ALIKE = 6
WEIGHT = re.compile(r"^(-?)[\d.]+ (?=.*Cause\()", re.MULTILINE)


def hot(recording: str, *options: str) -> Any:
    path = SCRATCH / "room.jsonl"
    path.write_text(recording)
    return kilter("hot", "--from", path, "--json", *options).json


def cases(seeds: Iterable[int]) -> Iterator[tuple[rooms.Room, str]]:
    """Each seed has every kind of room, and each room is seen in one view."""
    for seed in seeds:
        for nth, what in enumerate(rooms.HEALTHY + rooms.FAULTS):
            view = rooms.VIEWS[(seed + nth) % len(rooms.VIEWS)]
            # A first look cannot know of a fault that has stopped showing.
            if what != "rested sink" or not view.startswith("first"):
                yield rooms.simulate(what, seed), view


def evidence() -> str:
    """The signs that Kilter states of each suspect, with its true cause."""
    atoms = []
    for number, (room, view) in enumerate(cases(FITTED_SEEDS)):
        planted, alike = {it.name: it.cause for it in room.nodes}, Counter[tuple[str, ...]]()
        for it in hot(room.recording(view), "--profiles")["profiles"]:
            is_strained = {"NearLimit", "Throttling"} & set(it["signs"])
            cause = planted[it["node"]] or ("cooling" if is_strained else "busy")
            # A hard rule bars this verdict, so the weights can learn nothing from it.
            if cause == "room" and not {"RoomWarm", "RoomNearLimit"} & set(it["signs"]):
                continue
            kind = (cause,) if planted[it["node"]] else (cause, *it["signs"])
            alike[kind] += it["suspect"]
            if it["suspect"] and alike[kind] <= MOST_ALIKE:
                name = f"R{number}_{it['node']}"
                atoms += [f"{sign}({name})" for sign in ["Suspect", *it["signs"]]] + [f"Cause({name}, {cause.title()})"]
    return "\n".join(atoms) + "\n"


def fit(atoms: str) -> None:
    """Every rule starts from one weight, for or against as it is written, so that a second run gives the same."""
    text, start, database = MODEL.read_text(), SCRATCH / "start.mln", SCRATCH / "rooms.db"
    start.write_text(WEIGHT.sub(r"\g<1>3 ", text))
    database.write_text(atoms)
    options = ("-q", "Cause", "--prior-stddev", 2, "-o", SCRATCH / "fitted.mln", "--json")
    learned = kilter("learn", start, "-e", database, *options).json
    weights = iter(learned["weights"])

    def fitted(written: re.Match[str]) -> str:
        weight = next(weights)
        if (weight < 0) != bool(written[1]):
            sys.exit(f"{MODEL}:{text.count(chr(10), 0, written.start()) + 1}: the rooms contradict this rule")
        return f"{weight:.1f} "

    MODEL.write_text(WEIGHT.sub(fitted, text))
    print(f"{learned['cases']} suspects, mean log-likelihood {learned['log_likelihood']:.3f}")


def score() -> None:
    """A node that work alone brings near its limit is rightly `cooling`."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    shown: defaultdict[int, list[tuple[float, bool]]] = defaultdict(list)
    for room, view in cases(SCORED_SEEDS):
        planted = {it.name: it.cause or "cooling" for it in room.nodes}
        told = [it for it in hot(room.recording(view))["incidents"] if it["cause"] != "busy"]
        rights = [any(planted[node] == it["cause"] for node in it["nodes"]) for it in told]
        found = {it["cause"] for it, right in zip(told, rights, strict=True) if right}
        is_false = any(not right and it["cause"] != "cooling" for it, right in zip(told, rights, strict=True))
        counts[view].update(rooms=1, due=len(room.due), found=len(room.due & found), alarmed=is_false)
        for it, right in zip(told, rights, strict=True):
            shown[bisect.bisect([0.7, 0.85, 0.95], it["probability"])].append((it["probability"], right))
    for view, it in counts.items():
        print(f"{view:16} right {it['found']} of {it['due']}, a false alarm in {it['alarmed']} of {it['rooms']} rooms")
    for _, alike in sorted(shown.items()):
        mean, share = (sum(column) / len(alike) for column in zip(*alike, strict=True))
        print(f"shown at {mean:.2f} on average: {share:.2f} of {len(alike)} incidents are right")


def far_above_the_rest(latest: Iterable[dict[str, Any]]) -> set[str]:
    """The baseline: a socket at 75 °C or more, and 15 °C above the 95th percentile of that socket."""
    sockets = defaultdict(list)
    for line in latest:
        for it in line.get("sensors", []):
            sockets[it.get("socket")].append((it["celsius"], line["node"]))
    least = {n: max(75, sorted(its)[math.ceil(0.95 * len(its)) - 1][0] + 15) for n, its in sockets.items()}
    return {node for n, its in sockets.items() for celsius, node in its if celsius >= least[n]}


def real(path: Path, minutes: int, faulty: str | None) -> None:
    """Each look knows the recording up to its time."""
    lines = sorted(((json.loads(it), it) for it in path.read_text().splitlines(True)), key=lambda it: it[0]["time"])
    times, size = [datetime.fromisoformat(it["time"]) for it, _ in lines], len({it["node"] for it, _ in lines})
    looks, now = [], times[0]
    while (now := now + timedelta(minutes=minutes)) <= times[-1]:
        known = lines[: bisect.bisect_right(times, now)]
        told = [it for it in hot("".join(text for _, text in known))["incidents"] if it["cause"] != "busy"]
        print(f"{now:%F %R}", Counter(it["cause"] for it in told).most_common())
        baseline = far_above_the_rest({it["node"]: it for it, _ in known}.values())
        looks.append({"kilter": {node for it in told for node in it["nodes"]}, "baseline": baseline})
    for judge in ("kilter", "baseline"):
        others, found = sum(len(it[judge] - {faulty}) for it in looks), sum(faulty in it[judge] for it in looks)
        print(f"{judge}: {others} others blamed of {size * len(looks)}; the bad node in {found} of {len(looks)} looks")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["fit"]:
            fit(evidence())
        case ["score"]:
            score()
        case ["real", file, minutes, *faulty] if len(faulty) < 2:
            real(Path(file), int(minutes), next(iter(faulty), None))
        case _:
            sys.exit(__doc__)
