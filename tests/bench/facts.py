#!/usr/bin/env python3
"""What a gather costs: on a lab node beside Ansible's, and on the client at scale. Needs root."""

import json
import os
import sys
from pathlib import Path

from common import SCRATCH, kilter, timed
from polling import CONFIG, lab, nodes_cpu

RECORDING = SCRATCH / "facts.jsonl"
ROUNDS = 10
SIMULATED = 2000


def facts_in(recording: Path) -> int:
    with recording.open() as lines:
        return sum(len(json.loads(line).get("facts", ())) for line in lines)


def on_a_node() -> None:
    gather = "gather", "-o", RECORDING, "-w", "node0001", "-F", CONFIG
    os.environ.update(ANSIBLE_HOME=str(SCRATCH / "ansible"), ANSIBLE_SSH_ARGS=f"-F {CONFIG}")
    os.environ.update(ANSIBLE_PIPELINING="1", ANSIBLE_PYTHON_INTERPRETER="/usr/bin/python3")
    with lab(1):
        start = nodes_cpu()
        for _ in range(ROUNDS):
            kilter(*gather)
        middle = nodes_cpu()
        for _ in range(ROUNDS):
            if "ansible_facts" not in timed("ansible", "all", "-i", "node0001,", "-m", "setup").out:
                sys.exit("ansible gathered nothing")
        end = nodes_cpu()
    print(f"CPU on a node, login included; Kilter reads {facts_in(RECORDING)} facts")
    print(f"  kilter gather     {(middle - start) / ROUNDS:6.2f} s")
    print(f"  ansible -m setup  {(end - middle) / ROUNDS:6.2f} s")


def on_the_client() -> None:
    run = kilter("gather", "-o", RECORDING, f"--demo={SIMULATED}")
    print(f"{SIMULATED} simulated nodes, {facts_in(RECORDING)} facts, the simulation included")
    print(f"  {run.cpu:.1f} s of CPU, {run.peak_mb:.0f} MB at the peak")


if __name__ == "__main__":
    on_a_node()
    on_the_client()
