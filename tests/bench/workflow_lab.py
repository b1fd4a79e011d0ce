"""Workflows on the Slurm lab, through Kilter and through plain sbatch.

Usage: LAB_DIR=/tmp/lab tests/lab/slurm-lab exec python3 tests/bench/workflow_lab.py [CASE...]

A CASE is wide, unlike or brief. The lab must be up and idle.
A run is timed from the first command that submits (for Kilter, from
`apply`) until its last task ends. Tasks only sleep, for exactly their stated times.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from common import KILTER, SCRATCH, kilter

ENDS = Path(os.environ["LAB_DIR"]) / "home/alice/ends"
MEMORY_MB = 50
ROUNDS = 3


@dataclass(frozen=True)
class Task:
    name: str
    seconds: int
    cpus: int = 1
    after: tuple[str, ...] = ()

    @property
    def command(self) -> str:
        return f"sleep {self.seconds}; date +%s.%N >>{ENDS}"


def sh(*words: str) -> str:
    return subprocess.run(words, check=True, capture_output=True, text=True, cwd="/").stdout.strip()


def sbatch(task: Task, *options: str) -> str:
    sizes = f"--mincpus={task.cpus}", f"--mem={MEMORY_MB}"
    user = "runuser", "-u", "alice", "--"
    quiet = "--parsable", "--output=/dev/null"
    return sh(*user, "sbatch", *quiet, *sizes, *options, f"--wrap={task.command}")


def as_array(tasks: list[Task]) -> float:
    began = time.time()
    sbatch(tasks[0], f"--array=1-{len(tasks)}")
    return began


def with_dependencies(tasks: list[Task]) -> float:
    began, ids = time.time(), dict[str, str]()
    for task in tasks:
        parents = ":".join(ids[name] for name in task.after)
        ids[task.name] = sbatch(task, *([f"--dependency=afterok:{parents}"] if parents else []))
    return began


def through_kilter(tasks: list[Task]) -> float:
    written = [
        {"name": it.name, "command": it.command, "work": it.seconds, "after": it.after}
        | {"cpus": it.cpus, "memory_mb": MEMORY_MB}
        for it in tasks
    ]
    flow, plan = SCRATCH / "flow.json", SCRATCH / "plan.json"
    flow.write_text(json.dumps({"user": "alice", "account": "bench", "tasks": written}))
    kilter("schedule", flow, "--no-learn", "--iterations", 20_000, "-o", plan)
    began = time.time()
    sh(str(KILTER), "apply", str(plan), "--yes")
    return began


def makespan(submit: Callable[[list[Task]], float], tasks: list[Task]) -> float:
    ENDS.unlink(missing_ok=True)
    began = submit(tasks)
    while sh("squeue", "-h"):
        time.sleep(0.5)
    ends = [float(line) for line in ENDS.read_text().split()]
    if len(ends) != len(tasks):
        sys.exit(f"{len(ends)} of {len(tasks)} tasks ran")
    return max(ends) - began


def unlike(seed: int, scale: int) -> list[Task]:
    """Sixteen samples of unlike sizes, each aligned and then called, and one task that joins them."""
    draw, tasks = random.Random(seed), list[Task]()
    for sample in range(16):
        size = scale * min(20, 2 + round(draw.expovariate(1 / 5)))
        tasks.append(Task(f"align{sample}", size, draw.choice([4, 8])))
        tasks.append(Task(f"call{sample}", size, draw.choice([1, 2]), (f"align{sample}",)))
    return [*tasks, Task("join", 1, 1, tuple(it.name for it in tasks if it.after))]


def main(chosen: list[str]) -> None:
    for entity in (["account", "bench"], ["user", "alice", "account=bench"]):
        subprocess.run(["sacctmgr", "-iQ", "add", *entity], check=False, capture_output=True)
    time.sleep(2)
    wide = [Task(f"t{at}", 10) for at in range(48)]
    cases: dict[str, tuple[Callable[[list[Task]], float], list[list[Task]]]] = {
        "wide": (as_array, [wide] * ROUNDS),
        "unlike": (with_dependencies, [unlike(seed, 3) for seed in range(ROUNDS)]),
        "brief": (with_dependencies, [unlike(seed, 1) for seed in range(ROUNDS)]),
    }
    for name in chosen or cases:
        plain, workflows = cases[name]
        pairs = [(makespan(through_kilter, it), makespan(plain, it)) for it in workflows]
        ratio = statistics.geometric_mean(ours / theirs for ours, theirs in pairs)
        each = ", ".join(f"{ours:.1f} s against {theirs:.1f}" for ours, theirs in pairs)
        print(f"{name}: {ratio:.2f} as long; {each}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
