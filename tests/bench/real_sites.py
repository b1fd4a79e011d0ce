"""Real fleets for judging drift: reading them, planting faults, labelling, and the family vote.

A folder holds one recording for each site. Each line also has `source.cluster`, the purchase that
the node belongs to. Labels come from that field, and Kilter never sees it.
"""

import json
import random
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from common import SCRATCH, kilter

Facts = dict[str, str]
Pair = tuple[str, str]  # a node and a key
KINDS = ("hw/product", "hw/cpu_model", "gpu/0/name")
VENDOR = "hw/vendor"
OF_A_MODEL = (*KINDS, VENDOR, "hw/cpus", "hw/gpus")


@dataclass(frozen=True)
class Node:
    name: str
    cluster: str
    facts: Facts
    unread: Facts


Site = list[Node]


def read(folder: Path) -> dict[str, Site]:
    """Each site's nodes, cluster by cluster and in the order of their numbers."""
    sites = {}
    for path in sorted(folder.glob("*.jsonl")):
        lines = map(json.loads, path.read_text().splitlines())
        nodes = (Node(x["node"], x["source"]["cluster"], x["facts"], x["unread"]) for x in lines)
        sites[path.stem] = sorted(nodes, key=lambda it: (it.cluster, len(it.name), it.name))
    if not sites:
        raise SystemExit(f"{folder} holds no .jsonl file")
    return sites


def grouped(nodes: Iterable[Node], key: Callable[[Node], object]) -> list[Site]:
    groups = defaultdict(list)
    for node in nodes:
        groups[key(node)].append(node)
    return list(groups.values())


def clusters(site: Site) -> list[Site]:
    return grouped(site, lambda node: node.cluster)


def findings(site: Site, *options: object) -> list[dict[str, Any]]:
    shutil.rmtree(SCRATCH / "state", ignore_errors=True)
    path = SCRATCH / "site.jsonl"
    with path.open("w") as file:
        for node in site:
            line = {"node": node.name, "facts": node.facts, "unread": node.unread}
            print(json.dumps(line | {"time": "2026-03-02T12:00:00Z"}), file=file)
    run = kilter("drift", "--from", path, "--json", *options)
    rows: list[dict[str, Any]] = run.json["findings"]
    return rows


def ballots(nodes: Site) -> Iterable[tuple[str, Site, Counter[str | None]]]:
    """Each key that is a setting or an amount, with the nodes that vote on it and their values."""
    for key in sorted({key for node in nodes for key in node.facts} - {*KINDS, VENDOR}):
        voters = [node for node in nodes if key not in node.unread]
        yield key, voters, Counter(node.facts.get(key) for node in voters)


def labels(site: Site) -> dict[Pair, bool | None]:
    """True where a cluster outvotes a node, and None where nobody can tell. All else is noise.

    A node that spells its vendor otherwise than its cluster was read by another tool, which spells
    other values otherwise too. That is noise, unless the others disagree as well.
    """
    known: dict[Pair, bool | None] = {}
    for cluster in clusters(site):
        tool = Counter(node.facts.get(VENDOR) for node in cluster).most_common(1)[0][0]
        for key, voters, votes in ballots(cluster):
            by_tool = {node.facts.get(key) for node in voters if node.facts.get(VENDOR) == tool}
            if len(by_tool) < 2:
                continue
            usual, most = votes.most_common(1)[0]
            decided = 2 * most > len(voters) >= 3
            for node in voters:
                if not decided or node.facts.get(key) != usual:
                    known[node.name, key] = True if decided else None
    return known


def family(node: Node) -> tuple[str | None, ...]:
    series = re.fullmatch(r"([a-z]{4,}\d+)-\d+", node.name)
    return series[1] if series else re.sub(r"\d+", "", node.name), *map(node.facts.get, KINDS)


def family_vote(site: Site) -> dict[Pair, float]:
    """The baseline: who is outvoted in their family, and by what share, smoothed by one vote."""
    outvoted = {}
    for members in grouped(site, family):
        for key, voters, votes in ballots(members):
            usual, most = votes.most_common(1)[0]
            for node in voters:
                if node.facts.get(key) != usual and 2 * most >= len(voters) >= 3:
                    outvoted[node.name, key] = (most + 1) / (len(voters) + 2)
    return outvoted


def faults(facts: Facts) -> list[dict[str, str | None]]:
    """What can go wrong on a node with these facts. None takes a key away."""

    def scaled(key: str, by: float) -> dict[str, str | None]:
        return {key: str(int(int(facts[key]) * by))} if int(facts.get(key, 0)) > 1 else {}

    def changed(key: str, value: Callable[[str], str]) -> dict[str, str | None]:
        return {key: value(facts[key])} if key in facts else {}

    def gone(prefix: str) -> dict[str, str | None]:
        return dict.fromkeys(key for key in facts if key.startswith(prefix))

    def moved(step: int) -> Callable[[str], str]:
        return lambda version: re.sub(
            r"\d+", lambda n: str(abs(int(n[0]) + step)), version, count=1
        )

    governor = changed("cpu/governor", lambda it: "ondemand" if it == "powersave" else "powersave")
    boost = changed("cpu/boost", lambda it: "0" if it == "1" else "1")
    smt = scaled("hw/cpus", 0.5) | changed("cpu/smt", lambda _: "off")
    older = changed("firmware/bios", moved(-1))
    link = next((key for key in sorted(facts) if key.endswith("/speed")), "")
    gpus = int(facts.get("hw/gpus", 0))
    every = [
        governor,
        boost,
        smt,
        older,
        changed("firmware/bios", moved(1)),
        older | governor | boost | smt,
        scaled("hw/memory_kb", 7 / 8) | scaled("hw/dimms", 7 / 8),
        scaled(link, 0.1),
        gone(link) if link else {},
        {"hw/gpus": str(gpus - 1), **gone(f"gpu/{gpus - 1}/")} if gpus > 1 else {},
    ]
    return [fault for fault in every if fault]


@dataclass(frozen=True)
class Planted:
    site: Site
    faults: list[set[Pair]]


def planted(site: Site, rng: random.Random) -> Planted:
    """One fault in each cluster of three or more: on a node, on two, or on a chassis of four."""
    nodes, made = {node.name: node for node in site}, []
    for cluster in (it for it in clusters(site) if len(it) >= 3):
        agreed = {key for key, _, votes in ballots(cluster) if len(votes) == 1}
        possible = [it for it in faults(cluster[0].facts) if it.keys() <= agreed]
        if not possible:
            continue
        fault, size = (
            rng.choice(possible),
            rng.choice([n for n in (1, 1, 2, 4) if 2 * n < len(cluster)]),
        )
        first = rng.randrange(len(cluster) - size + 1)
        victims = cluster[first : first + size] if size == 4 else rng.sample(cluster, size)
        for node in victims:
            facts = {key: it for key, it in (node.facts | fault).items() if it is not None}
            nodes[node.name] = replace(node, facts=facts)
        pairs = ((node, key) for node in victims for key in fault)
        made.append({(node.name, key) for node, key in pairs if fault[key] != node.facts.get(key)})
    return Planted(list(nodes.values()), [pairs for pairs in made if pairs])


def extended(site: Site, rng: random.Random) -> Site:
    """Every other cluster of five or more gains a few nodes of another purchase that is much like it.

    They take its model, processor and name, and keep their real firmware, memory and links, so
    whatever they differ in is noise. Most come as a batch that is numbered on; one in five
    replaces a single node.
    """
    nodes, every = {node.name: node for node in site}, clusters(site)
    for cluster in (it for it in every if len(it) >= 5 and rng.random() < 0.5):
        host = cluster[0]
        taken = {key: it for key, it in host.facts.items() if key.startswith(("gpu/", *OF_A_MODEL))}
        donors = []
        for other in every:
            own = {
                key: it
                for key, it in other[0].facts.items()
                if not key.startswith(("gpu/", *OF_A_MODEL))
            }
            if distance := len((own | taken).items() ^ host.facts.items()):
                donors.append((distance, other[0].name, own | taken))
        if not donors:
            continue
        facts = rng.choice(sorted(donors)[:3])[2]
        size = rng.choice([n for n in (2, 3, 4, 8) if n == 2 or 4 * n <= len(cluster)])
        stem, last = re.split(r"(?<!\d)(?=\d+$)", cluster[-1].name)
        names = [f"{stem}{int(last) + 10_000 + n}" for n in range(size)]
        if rng.random() < 0.2:
            names = [rng.choice(cluster).name]
        nodes |= {name: Node(name, f"{host.cluster}+", facts, host.unread) for name in names}
    return list(nodes.values())
