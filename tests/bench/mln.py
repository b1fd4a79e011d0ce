"""The inference engine beside awk, toulbar2 and a prior-only baseline.

    python3 tests/bench/mln.py [votes] [drift] [pairs] [--webkb DIR]

Needs mawk and toulbar2. DIR holds Forclift's webkb.mln and corn20.db.
"""

import argparse
import itertools
import math
import random
import re
from collections.abc import Iterable
from pathlib import Path

from common import SCRATCH, kilter, timed


def write(name: str, lines: Iterable[str]) -> Path:
    path = SCRATCH / name
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


def votes(nodes: int = 10_000, keys: int = 500) -> None:
    """One hidden norm for each key, against an awk program that only counts the lines."""
    rng = random.Random(1)
    norms = [rng.randrange(3) for _ in range(keys)]
    readings = (
        f"Reads(N{n}, K{k}, V{(norm + (rng.random() < 0.05)) % 3})"
        for k, norm in enumerate(norms)
        for n in range(nodes)
    )
    facts = write("votes.db", readings)
    rules = ["Reads(node, key, value)", "Norm(key, value!)", "0.8 Reads(n, k, x) => Norm(k, x)"]
    run = kilter("infer", write("votes.mln", rules), "-e", facts, "-q", "Norm", "--json")
    awk = timed("mawk", "-F[(,)]", "{c[$3 $4]++}", facts)
    marginals = run.json["marginals"]
    assert all(marginals[f"Norm(K{k},V{v})"] > 0.999 for k, v in enumerate(norms))
    print(f"votes: {nodes * keys} atoms in {run.cpu:.2f} s, {run.peak_mb:.0f} MB; awk {awk.cpu:.2f} s")


def drift(nodes: int = 10_000, keys: int = 100, odd: int = 200) -> None:
    """A star for each key, in which `odd` nodes each have a value of their own."""
    rules = [
        "In(node, group, key)\nReads(node, key, value)\nSeen(group, key, value)",
        "Norm(group, key, value!)\nSplit(group, key)\nDrifted(node, key)",
        "Norm(g, k, v) => Seen(g, k, v).",
        "In(n, g, k) ^ Reads(n, k, v) => (Drifted(n, k) <=> !Norm(g, k, v) ^ !Split(g, k)).",
        "-4 Drifted(n, k)\n-3 Split(g, k)\n-0.69 In(n, g, k) ^ Split(g, k)",
    ]
    readings = (
        f"In(N{n}, G, K{k})\nReads(N{n}, K{k}, V{k}_{min(n, odd)})"
        for k in range(keys)
        for n in range(nodes)
    )
    seen = (f"Seen(G, K{k}, V{k}_{v})" for k in range(keys) for v in range(odd + 1))
    facts = write("drift.db", itertools.chain(readings, seen))
    args = "infer", write("drift.mln", rules), "-e", facts, "-q", "Norm,Split", "--open", "Drifted"
    run = kilter(*args, "--json")
    assert run.json["exact"] and run.json["marginals"][f"Norm(G,K0,V0_{odd})"] > 0.999
    print(f"drift: {2 * nodes * keys} atoms, exact, in {run.cpu:.2f} s, {run.peak_mb:.0f} MB")


def pairs(nodes: int = 100, keys: int = 10) -> None:
    """All pairs agree. toulbar2 gets the ground model, with costs in tenths."""
    rng = random.Random(1)
    cells = list(itertools.product(range(keys), range(nodes)))
    reads = [k % 3 if rng.random() < 0.9 else rng.randrange(3) for k, _ in cells]
    rules = [
        "Reads(node, key, value)\nShould(node, key, value!)",
        "1.5 Reads(n, k, x) => Should(n, k, x)",
        "0.3 a != b ^ Should(a, k, x) => Should(b, k, x)",
    ]
    facts = write("pairs.db", (f"Reads(N{n}, K{k}, V{v})" for (k, n), v in zip(cells, reads)))
    args = "infer", write("pairs.mln", rules), "-e", facts, "-q", "Should", "--json"
    marginals, best = kilter(*args), kilter(*args, "--map")

    edges = [
        edge for k in range(keys) for edge in itertools.combinations(range(k * nodes, (k + 1) * nodes), 2)
    ]
    ground = [f"pairs {len(cells)} 3 {len(cells) + len(edges)} 100000000", "3 " * len(cells)]
    ground += [f"1 {at} 15 1\n{v} 0" for at, v in enumerate(reads)]
    ground += [f"2 {a} {b} 6 3\n0 0 0\n1 1 0\n2 2 0" for a, b in edges]
    peer = timed("toulbar2", write("pairs.wcsp", ground))
    atoms = ([int(number) for number in re.findall(r"\d+", atom)] for atom in best.json["true"])
    world = {k * nodes + n: v for n, k, v in atoms}
    cost = sum(15 for at, v in enumerate(reads) if world[at] != v)
    cost += sum(6 for a, b in edges if world[a] != world[b])
    optimum = re.findall(r"Optimum: (\d+)", peer.out)[0]
    print(f"pairs: marginals in {marginals.cpu:.2f} s, error {marginals.json['standard_error']:.4f}")
    print(f"pairs: MAP cost {cost} in {best.cpu:.2f} s; toulbar2 {optimum} in {peer.cpu:.2f} s")


def quality(scored: list[tuple[float, bool]]) -> str:
    """The area under the ROC curve, with ties counted as half, and the mean log-likelihood."""
    area, below = 0.0, 0
    for _, tied in itertools.groupby(sorted(scored), key=lambda pair: pair[0]):
        truths = [truth for _, truth in tied]
        area += sum(truths) * (below + truths.count(False) / 2)
        below += truths.count(False)
    likelihood = sum(math.log(max(p if truth else 1 - p, 1e-6)) for p, truth in scored)
    return f"AUC {area / below / (len(scored) - below):.3f}, log-likelihood {likelihood / len(scored):.4f}"


def webkb(folder: Path) -> None:
    """Predicts links from the pages' classes: learns on half of the pages, tests on the others."""
    atoms = [line.replace(" ", "") for line in (folder / "corn20.db").read_text().split("\n")]
    named = {a: set(re.findall(r"Pid\d+", a)) for a in atoms if a.startswith(("PageClass", "Linked"))}
    pages = sorted(set().union(*named.values()))
    random.Random(1).shuffle(pages)
    halves = set(pages[::2]), set(pages[1::2])
    text = (folder / "webkb.mln").read_text()
    declarations = "\n".join(line for line in text.splitlines() if "(page" in line)
    for name, rules in ("prior only", declarations), ("webkb.mln", text):
        for train, test in halves, halves[::-1]:
            model = write("webkb.mln", [rules, "Linked(p1,p2)"])
            learned = SCRATCH / "learned.mln"
            data = write("train.db", (atom for atom, about in named.items() if about <= train))
            kilter("learn", model, "-e", data, "-q", "Linked", "-o", learned, "--json")
            classes = (atom for atom, about in named.items() if about <= test and "Class" in atom)
            run = kilter("infer", learned, "-e", write("test.db", classes), "-q", "Linked", "--json")
            scored = [(p, atom in named) for atom, p in run.json["marginals"].items()]
            print(f"webkb, {name}: {quality(scored)} on {len(scored)} held-out atoms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="votes, drift or pairs; by default all")
    parser.add_argument("--webkb", type=Path, metavar="DIR")
    args = parser.parse_args()
    for part in votes, drift, pairs:
        if part.__name__ in args.parts or not (args.parts or args.webkb):
            part()
    if args.webkb:
        webkb(args.webkb)


if __name__ == "__main__":
    main()
