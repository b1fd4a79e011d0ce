#!/usr/bin/env python3
"""Polling beside clush and pdsh on the SSH lab, and a soak with flapping nodes. Needs root."""

import argparse
import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from common import KILTER, PROJECT, SCRATCH, kilter, timed

LAB = SCRATCH / "lab"
CONFIG = LAB / "ssh_config"
READ = "cat /sys/class/hwmon/*/temp*_input /proc/loadavg"
SENSORS = 34
TICK = os.sysconf("SC_CLK_TCK")


def control(*words: object) -> None:
    command = [str(word) for word in (PROJECT / "tests/lab/ssh-lab", *words)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def lab(size: int) -> Iterator[None]:
    with socket.create_server(("127.77.0.1", 0)) as free:
        os.environ.update(LAB_STATE=str(LAB), LAB_PORT=str(free.getsockname()[1]))
    try:
        control("up", size)
        yield
    finally:
        control("down")


def nodes(size: int) -> str:
    return f"node[0001-{size:04}]"


def stat(pid: object) -> list[str]:
    """The fields of /proc/PID/stat from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def own_cpu(pid: int) -> float:
    return sum(map(int, stat(pid)[11:13])) / TICK


def resident_kb(pid: int) -> int:
    return int(stat(pid)[21]) * os.sysconf("SC_PAGE_SIZE") // 1024


def nodes_cpu() -> float:
    """Of every process on the lab's nodes, with the children that they have waited for."""
    children: dict[str, list[str]] = {}
    ticks: dict[str, int] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            fields = stat(pid)
            children.setdefault(fields[1], []).append(pid)
            ticks[pid] = sum(map(int, fields[11:15]))
    family = [file.read_text().split()[0] for file in LAB.glob("nodes/*/pid")]
    for pid in family:
        family += children.get(pid, [])
    return sum(ticks.get(pid, 0) for pid in family) / TICK


def peer(size: int, *command: object) -> float:
    run = timed(*command, "-w", nodes(size), READ)
    if run.out.count("\n") != size * (SENSORS + 1):
        sys.exit(f"{command[0]} did not read every node")
    return run.cpu


def peers(size: int) -> dict[str, float]:
    """Client CPU of a round. What the kept connections' own processes spend is not counted."""
    kept = f"-oControlMaster=auto -oControlPersist=1h -oControlPath={SCRATCH}/%%n.ssh"
    figures = {}
    for name, options in (("cold", f"-F {CONFIG}"), ("warm", f"-F {CONFIG} {kept}")):
        clush = "clush", "-S", "-t", 0, "-o", options
        if name == "warm":
            peer(size, *clush)
        figures[f"clush, {name}"] = peer(size, *clush)
        os.environ["PDSH_SSH_ARGS"] = f"{options} %h"
        figures[f"pdsh, {name}"] = peer(size, "pdsh", "-S", "-R", "ssh")
    return figures


class Gathering:
    """`kilter gather`, writing to a pipe on which its lines are counted."""

    def __init__(self, size: int, interval: float) -> None:
        self.size, self.readings, self.errors = size, 0, 0
        command = [KILTER, "gather", "-o", "/dev/stdout", "--only", "temps", "--rounds", 10**9]
        command += ["--interval", interval, "-w", nodes(size), "-F", CONFIG]
        self.child = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE)
        threading.Thread(target=self.count, daemon=True).start()

    def count(self) -> None:
        for line in self.child.stdout or ():
            self.readings += b'"sensors"' in line
            self.errors += b'"error"' in line

    def rounds(self) -> float:
        return self.readings / self.size

    def reach(self, rounds: float) -> None:
        while self.rounds() < rounds:
            if self.child.poll() is not None:
                sys.exit("gather ended early")
            time.sleep(0.05)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.wait()


def warm(size: int, rounds: int, interval: float) -> tuple[float, float, int]:
    """A round's CPU on the client and on one node, and the client's resident memory."""
    with Gathering(size, interval) as run:
        pid = run.child.pid
        run.reach(3)
        # Only once every node is logged in are the rounds warm.
        while len(os.listdir(f"/proc/{pid}/fd")) < size:
            run.reach(run.rounds() + 1)
        run.reach(run.rounds() + 2)
        node, client, first = nodes_cpu(), own_cpu(pid), run.rounds()
        run.reach(first + rounds)
        client, done, node = own_cpu(pid) - client, run.rounds() - first, nodes_cpu() - node
        if run.errors:
            sys.exit(f"{run.errors} rounds failed")
        return client / done, node / done / size, resident_kb(pid)


def compare(size: int, rounds: int) -> None:
    with lab(size):
        cold = kilter("temps", "--json", "-w", nodes(size), "-F", CONFIG)
        if any(len(node["sensors"]) != SENSORS for node in cold.json["nodes"]):
            sys.exit("kilter did not read every node")
        alone = warm(1, 1, 0.1)[2]
        client, node, _ = warm(size, rounds, 0)
        paced, _, memory = warm(size, max(rounds // 5, 1), max(2, size / 100))
        theirs = peers(size)
    print(f"{size} nodes, {SENSORS} sensors each; client CPU")
    for name, seconds in theirs.items():
        print(f"  {name:<28}{seconds:9.3f} s")
    for name, seconds, other in (
        ("kilter temps, cold", cold.cpu, "clush, cold"),
        ("kilter, warm, back to back", client, "clush, warm"),
        ("kilter, warm, paced", paced, "clush, warm"),
    ):
        print(f"  {name:<28}{seconds:9.3f} s  1/{theirs[other] / seconds:.0f} of {other}")
    print(f"  memory a host               {(memory - alone) / max(size - 1, 1):9.0f} kB")
    print(f"  CPU a round on a node       {node * 1000:9.2f} ms, sshd included")


def soak(size: int, rounds: int) -> None:
    """Cuts and restores the power of every node but the first, in turn, all the while."""
    print(f"soak: {size} nodes, {rounds} rounds")
    with lab(size), Gathering(size, 0) as run:
        pid, flaps = run.child.pid, 0
        run.reach(10)
        for tenth in range(1, 11):
            while run.rounds() < rounds * tenth / 10:
                victim = 2 + flaps % (size - 1)
                control("stop", victim)
                run.reach(run.rounds() + 20)
                control("start", victim)
                run.reach(run.rounds() + 60)
                flaps += 1
            descriptors = len(os.listdir(f"/proc/{pid}/fd"))
            figures = f"{resident_kb(pid)} kB, {descriptors} descriptors"
            print(f"  round {run.rounds():6.0f}, {flaps:3} power cuts: {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[200], help="nodes (default: 200)")
    parser.add_argument("--rounds", type=int, default=50, help="warm rounds to measure")
    parser.add_argument("--soak", type=int, default=10_000, help="rounds of the soak; 0 skips it")
    parser.add_argument("--soak-nodes", type=int, default=8, choices=range(2, 1001), metavar="N")
    args = parser.parse_args()
    # The lab's nodes all share this machine's cores, so a thousand of them answer late.
    settings = SCRATCH / "config/kilter/config.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text("[timeouts]\nconnect_seconds = 120\nsensor_seconds = 60\n")
    for size in filter(None, args.sizes):
        compare(size, args.rounds)
    if args.soak:
        soak(args.soak_nodes, args.soak)


if __name__ == "__main__":
    main()
