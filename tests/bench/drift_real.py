#!/usr/bin/env python3
"""Drift on real fleets, beside a vote within each family: drift_real.py FOLDER

real_sites.py says what the folder holds, and how values are labelled.
"""

import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from real_sites import Pair, Site, clusters, family_vote, findings, labels, planted, read

ROUNDS = 8
Rows = list[set[Pair]]


def by_kilter(site: Site) -> Rows:
    return [{(node, row["key"]) for node in row["nodes"]} for row in findings(site)]


def by_vote(site: Site) -> Rows:
    facts, rows = {node.name: node.facts for node in site}, defaultdict(set)
    for node, key in family_vote(site):
        rows[key, facts[node].get(key)].add((node, key))
    return list(rows.values())


def tally(name: str, site: Site, judge: Callable[[Site], Rows]) -> Counter[str]:
    known, rows = labels(site), judge(site)
    named = set().union(*rows)
    odd = {pair for pair, label in known.items() if label}
    counts = Counter(rows=len(rows), odd=len(odd), named=len(odd & named))
    of = {node.name: node.cluster for node in site}
    disputed = {(of[node], key) for node, key in known}
    counts["noise"] = sum(all((of[node], key) not in disputed for node, key in it) for it in rows)
    for cluster in clusters(site):
        members = {node.name for node in cluster}
        own = {pair for pair in named if pair[0] in members}
        counts.update(clusters=1, changed=own != set().union(*judge(cluster)))
    for round_ in range(ROUNDS):
        trial = planted(site, random.Random(f"measure {name} {round_}"))
        named = set().union(*judge(trial.site))
        counts.update(planted=len(trial.faults), found=sum(it <= named for it in trial.faults))
    return counts


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sites = read(Path(sys.argv[1]))
    print(f"{sum(map(len, sites.values()))} nodes at {len(sites)} sites")
    for title, judge in ("kilter", by_kilter), ("family vote", by_vote):
        counts = sum((tally(name, site, judge) for name, site in sites.items()), Counter[str]())
        figures = (
            "{noise} of {rows} rows are noise; {named} of {odd} odd values named; "
            "{found} of {planted} planted faults found; "
            "{changed} of {clusters} clusters are judged otherwise alone"
        )
        print(f"{title:12}{figures.format_map(counts)}")


if __name__ == "__main__":
    main()
