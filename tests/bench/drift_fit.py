#!/usr/bin/env python3
"""Fits the drift model's weights on real fleets, and tries the fit on sites that it leaves out.

    drift_fit.py FOLDER [--write]

--write puts the weights that all sites give into rules/config/model.mln. real_sites.py says what
the folder holds, and how cases are labelled.
"""

import math
import random
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from common import PROJECT, SCRATCH, kilter
from real_sites import Site, extended, family_vote, findings, labels, planted, read

MODEL = PROJECT / "rules/config/model.mln"
FITTED_FROM = "the weights from here on are fitted"
RULE = re.compile(r"(?m)^(-?[\d.]+) (.*Faulty\(n, k\))$")
ROUNDS = 3
SEED = 2
PRIOR_STDDEV = 1.0
BINS = 5
Weights = dict[str, float]  # by the sign that a rule asks for; "" for the rule that asks for none


@dataclass(frozen=True)
class Case:
    signs: frozenset[str]
    differs: float  # the model's probability that the node differs, fault or not
    vote: float
    is_fault: bool
    is_made: bool  # it was planted or grafted on


def sign_of(formula: str) -> str:
    return "".join(set(re.findall(r"(\w+)\(", formula)) - {"In", "Faulty"})


def weights_in(text: str) -> Weights:
    return {sign_of(formula): float(weight) for weight, formula in RULE.findall(text)}


def fitted_part(model: str) -> str:
    return model[model.index(FITTED_FROM) :]


def with_weights(model: str, weights: Weights) -> str:
    part = fitted_part(model)
    return model.replace(part, RULE.sub(lambda it: f"{weights[sign_of(it[2])]:.2f} {it[2]}", part))


def faulty(signs: frozenset[str], weights: Weights) -> float:
    return 1 / (1 + math.exp(-sum(weights.get(sign, 0) for sign in {"", *signs})))


def views(site: Site) -> Iterator[Site]:
    """The site as it is, and as most sites are: with names that do not tell purchases apart.

    Without the processor's name as well, more purchases are mistaken for one. What those differ
    in is real, and is noise.
    """
    yield site
    plain = [replace(node, name=f"n{at:04}") for at, node in enumerate(site)]
    yield plain
    yield [replace(it, facts=it.facts | {"hw/cpu_model": "unknown"}) for it in plain]


def cases(name: str, site: Site, model: str) -> Iterator[Case]:
    """Each row that has a probability, under a model that lists whatever differs."""
    lenient = with_weights(model, dict.fromkeys(weights_in(model), 0.0) | {"": 3.0})
    (SCRATCH / "rules/config").mkdir(parents=True, exist_ok=True)
    (SCRATCH / "rules/config/model.mln").write_text(lenient)
    for number, view in enumerate(views(site)):
        yield from labelled(view, view, lenient)
        for round_ in range(ROUNDS):
            rng = random.Random(f"{SEED} {name} {number} {round_}")
            yield from labelled(planted(view, rng).site, view, lenient)
            yield from labelled(extended(view, rng), view, lenient)


def labelled(site: Site, original: Site, lenient: str) -> Iterator[Case]:
    """Of a site that was altered, only the rows on what was altered."""
    known, votes = labels(site), family_vote(site)
    facts, before = ({node.name: node.facts for node in it} for it in (site, original))
    for row in findings(site, "--rules", SCRATCH / "rules"):
        node, key = row["nodes"][0], row["key"]
        verdicts = {known.get((it, key), False) for it in row["nodes"]}
        is_made = node not in before or before[node].get(key) != facts[node].get(key)
        if row["calibrated"] and (is_made or site is original) and verdicts in ({True}, {False}):
            signs = frozenset(row["evidence"])
            differs = row["probability"] / faulty(signs, weights_in(lenient))
            yield Case(signs, differs, votes.get((node, key), 0), True in verdicts, is_made)


def fit(training: list[Case], model: str) -> Weights:
    """Logistic regression, which is what `kilter learn` comes to on rules of this form."""
    signs = [sign for sign in weights_in(fitted_part(model)) if sign]
    rules = [f"{it}(case)" for it in ("Faulty", *signs)] + ["0 Faulty(c)"]
    rules += [f"0 {sign}(c) ^ Faulty(c)" for sign in signs]
    atoms = [
        f"{atom}(C{at})"
        for at, case in enumerate(training)
        for atom in (*sorted(case.signs & set(signs)), "Faulty" if case.is_fault else "!Faulty")
    ]
    files = [SCRATCH / name for name in ("fit.mln", "fit.db", "fitted.mln")]
    files[0].write_text("\n".join(rules))
    files[1].write_text("\n".join(atoms))
    files[2].unlink(missing_ok=True)
    options = "-q", "Faulty", "--prior-stddev", PRIOR_STDDEV
    kilter("learn", files[0], "-e", files[1], "-o", files[2], *options)
    learned = re.findall(r"(?m)^(-?[\d.e-]+)\s+(.*Faulty.*)$", files[2].read_text())
    return {sign_of(formula): round(float(weight), 2) for weight, formula in learned}


def auc(scored: list[tuple[float, bool]]) -> float:
    """The chance that a fault is ranked above a case of noise."""
    faults, noise = ([score for score, it in scored if it == side] for side in (True, False))
    return fmean((a > b) + (a == b) / 2 for a in faults for b in noise)


def reliability(scored: list[tuple[float, bool]]) -> Iterator[tuple[int, float, float]]:
    """For each fifth of the scale: its cases, their mean score, and the share that are faults."""
    for step in range(BINS):
        inside = [it for it in scored if min(int(it[0] * BINS), BINS - 1) == step]
        if inside:
            yield len(inside), fmean(it[0] for it in inside), fmean(it[1] for it in inside)


def report(title: str, scored: list[tuple[float, bool]]) -> None:
    bins = list(reliability(scored))
    error = sum(size * abs(said - true) for size, said, true in bins) / len(scored)
    brier = fmean((score - is_fault) ** 2 for score, is_fault in scored)
    print(f"{title:12} AUC {auc(scored):.3f}  calibration error {error:.3f}  Brier {brier:.3f}")
    for size, said, true in bins:
        print(f"{'':12} {size:4} cases at {said:.2f}, of which {true:.2f} are faults")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--write"]):
        sys.exit(__doc__)
    model = MODEL.read_text()
    sites = {name: list(cases(name, it, model)) for name, it in read(Path(sys.argv[1])).items()}
    every = [case for own in sites.values() for case in own]
    print(f"{len(every)} cases, {sum(not it.is_fault for it in every)} of them noise")
    held_out: list[tuple[float, bool]] = []
    for name, own in sites.items():
        others = [case for other in sites if other != name for case in sites[other]]
        weights = weights_in(with_weights(model, fit(others, model)))
        held_out += [(it.differs * faulty(it.signs, weights), it.is_fault) for it in own]
    report("kilter", held_out)
    report("family vote", [(case.vote, case.is_fault) for case in every])
    real = [
        (score, case) for (score, _), case in zip(held_out, every, strict=True) if not case.is_made
    ]
    print(f"Without what was planted or grafted on, {len(real)} cases:")
    report("kilter", [(score, case.is_fault) for score, case in real])
    report("family vote", [(case.vote, case.is_fault) for _, case in real])
    weights = fit(every, model)
    print(", ".join(f"{sign or 'any'} {weight:+.2f}" for sign, weight in weights.items()))
    if "--write" in sys.argv:
        MODEL.write_text(with_weights(model, weights))


if __name__ == "__main__":
    main()
