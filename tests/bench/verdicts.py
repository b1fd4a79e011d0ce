"""What 30 verdicts teach Kilter about a simulated site with habits of its own.

    python3 tests/bench/verdicts.py [FIRST_SEED [SITES]]

An admin rules on 30 of one month's findings. The model is then judged on another month, in which the
same habits show on other nodes, beside new faults. A finding is one key on one node.
"""

import json
import random
import shutil
import sys
from collections import Counter
from dataclasses import dataclass

from common import SCRATCH, kilter

VERDICTS = 30
FAMILIES = {"cpu": 48, "gpu": 24, "mem": 16}
KEYS = (
    [f"sysctl/net.core.s{number}" for number in range(20)]
    + [f"sysctl/vm.s{number}" for number in range(20)]
    + [f"limits/l{number}" for number in range(10)]
)
NODES = [f"{family}{number:03}" for family, size in FAMILIES.items() for number in range(size)]
USUAL = "100"
Cell = tuple[str, str]


@dataclass(frozen=True)
class Habits:
    # Keys with a second value that is as right as the usual one. Faults strike them too.
    second_values: list[str]
    # Keys that the admins tune node by node, to any value.
    tuned: list[str]
    # Modules that are loaded by hand where they are needed.
    extras: list[str]


@dataclass(frozen=True)
class Month:
    values: dict[Cell, str]
    faults: set[Cell]


def draw_month(habits: Habits, draw: random.Random) -> Month:
    values: dict[Cell, str] = {}
    for key in habits.second_values:
        values |= {(node, key): "1" for node in draw.sample(NODES, 5)}
    for key in habits.tuned:
        values |= {(node, key): str(draw.randrange(200, 9999)) for node in draw.sample(NODES, 5)}
    for key in habits.extras:
        values |= {(node, key): "loaded" for node in draw.sample(NODES, 5)}
    others = [key for key in KEYS if key not in habits.tuned]
    # Exceptions that are made once, which nothing could learn, and then the faults.
    fresh = [(node, key) for node in NODES for key in others if (node, key) not in values]
    cells = draw.sample(fresh, 6 + 16)
    values |= {cell: str(draw.randrange(200, 9999)) for cell in cells}
    return Month(values, set(cells[6:]))


def record(month: Month, name: str) -> list[object]:
    facts = {node: dict.fromkeys(KEYS, USUAL) | {"hw/product": node[:3]} for node in NODES}
    for (node, key), value in month.values.items():
        facts[node][key] = value
    lines = ({"node": node, "time": "2026-03-02T12:00:00Z", "facts": facts[node]} for node in NODES)
    (SCRATCH / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return ["--from", SCRATCH / name]


def listed(*options: object) -> set[Cell]:
    findings = kilter("drift", "--json", *options).json["findings"]
    return {(node, finding["key"]) for finding in findings for node in finding["nodes"]}


def intent(entries: list[str], name: str) -> list[object]:
    (SCRATCH / name).write_text("".join(f'{entry}\nreason = "ruled"\n' for entry in entries))
    return ["--intent", SCRATCH / name]


def site(seed: int, only_accepts: bool) -> dict[str, Counter[bool]]:
    """For each way of judging, how many of the later month's findings are faults and are not."""
    draw = random.Random(seed)
    keys = draw.sample(KEYS, 5)
    habits = Habits(keys[:3], keys[3:], ["module/probe"])
    first, later = draw_month(habits, draw), draw_month(habits, draw)
    then, now = record(first, "first.jsonl"), record(later, "later.jsonl")

    # A recording cannot be fixed, so a fault is ruled on by intending the usual value. Nobody would
    # intend that for a key which has a second one.
    passed_over = {cell for cell in first.faults if only_accepts or cell[1] in habits.second_values}
    ruled = sorted(listed(*then) - passed_over)
    entries, whole_keys = [], []
    for node, key in draw.sample(ruled, min(VERDICTS, len(ruled))):
        if (node, key) in first.faults:
            scope = f'where = {{ "hw/product" = "{node[:3]}" }}'
            entries.append(f'[[intend]]\nkey = "{key}"\nvalue = "{USUAL}"\n{scope}')
        else:
            value = first.values[node, key]
            entries.append(f'[[accept]]\nkey = "{key}"\nvalue = "{value}"\nnodes = "{node}"')
            whole_keys.append(f'[[accept]]\nkey = "{key}"')
    verdicts = intent(list(dict.fromkeys(entries)), "verdicts.toml")
    rules = SCRATCH / "rules"
    shutil.rmtree(rules, ignore_errors=True)
    rules.mkdir()
    kilter("learn", "--verdicts", "--yes", "--rules", rules, *then, *verdicts)

    # What the verdicts themselves cover is no credit to anyone.
    unseen = set(later.values) - set(first.values)
    ways = {
        "shipped weights": [],
        "each accepted key silenced": intent(whole_keys, "keys.toml"),
        "refitted": ["--rules", rules],
    }
    found = {way: listed(*now, *options) & unseen for way, options in ways.items()}
    return {way: Counter(cell in later.faults for cell in cells) for way, cells in found.items()}


def main() -> None:
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 20
    for only_accepts in (False, True):
        sites = [site(seed, only_accepts) for seed in range(first, first + count)]
        print(f"{count} sites, {'only accepts' if only_accepts else 'accepts and intentions'}")
        for way in sites[0]:
            false, true = (sum(it[way][is_fault] for it in sites) for is_fault in (False, True))
            halved = sum(2 * it[way][False] <= it["shipped weights"][False] for it in sites)
            print(f"  {way:28}{false:5} false{true:5} true   halved on {halved} sites")


if __name__ == "__main__":
    main()
