#!/usr/bin/env python3
"""What health costs: a round on a lab node, and judging 10,000 nodes. Needs root."""

import json
import os
import random
import subprocess
import time
from pathlib import Path

from common import KILTER, SCRATCH, kilter
from polling import CONFIG, LAB, control, lab, nodes_cpu

ROUNDS = 60
PERIOD = 0.5
PROCESSES = 1000
NODES = 10_000
PORT_COUNTERS = "symbol_error", "port_rcv_errors", "link_downed", "link_error_recovery"


def furnish(sys: Path) -> None:
    """The files of a large node: 32 modules, 8 InfiniBand ports, 4 Ethernet ports, 60 PCIe devices."""
    files = {}
    for controller in range(8):
        folder = f"devices/system/edac/mc/mc{controller}"
        for kind in "ce", "ue":
            files[f"{folder}/{kind}_count"] = "0"
            files |= {f"{folder}/dimm{n}/dimm_{kind}_count": "0" for n in range(4)}
        files |= {f"{folder}/dimm{n}/dimm_label": f"DIMM_{controller}_{n}" for n in range(4)}
        for counter in *PORT_COUNTERS, "local_link_integrity_errors":
            files[f"class/infiniband/mlx5_{controller}/ports/1/counters/{counter}"] = "0"
    for port in range(4):
        files |= {f"class/net/eth{port}/statistics/{it}_errors": "0" for it in ("rx", "tx", "rx_crc")}
        files |= {f"class/net/eth{port}/carrier_{it}": "2" for it in ("changes", "down_count")}
    for device in range(60):
        for kind in "correctable", "nonfatal", "fatal":
            files[f"bus/pci/devices/0000:{device:02x}:00.0/aer_dev_{kind}"] = "TOTAL_ERR_COR 0"
    for name, text in files.items():
        (sys / name).parent.mkdir(parents=True, exist_ok=True)
        (sys / name).write_text(text + "\n")


def watching(readings_seconds: float) -> float:
    """The node's CPU while it is watched, once the first look is over. Little else is due."""
    settings = Path(os.environ["XDG_CONFIG_HOME"]) / "kilter/config.toml"
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(f"[polling]\nround_seconds = 600\nreadings_seconds = {readings_seconds}\n")
    command = [str(word) for word in (KILTER, "watch", "-w", "node0001", "-F", CONFIG)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as watcher:
        time.sleep(5)
        start = nodes_cpu()
        time.sleep(ROUNDS * PERIOD)
        used = nodes_cpu() - start
        watcher.terminate()
    return used


def on_a_node(shell: str) -> None:
    with lab(1):
        (LAB / "nodes/node0001/bin").mkdir()
        (LAB / "nodes/node0001/bin/sh").symlink_to(shell)
        control("stop", 1)
        control("start", 1)
        furnish(LAB / "nodes/node0001/sys")
        sleepers = f"for n in $(seq {PROCESSES}); do setsid sleep 600 </dev/null >/dev/null 2>&1 & done"
        subprocess.run(["ssh", "-F", str(CONFIG), "node0001", sleepers], check=True)
        listed = kilter("health", "--readings", "--json", "-w", "node0001", "-F", CONFIG)
        each = (watching(PERIOD) - watching(600)) / ROUNDS
    print(f"A node with {len(listed.json['readings'])} readings and {PROCESSES} processes, whose sh is {shell}")
    print(f"  {1000 * each:.1f} ms of CPU a round, with the slow probes taking turns")


def line(node: int, rng: random.Random, everywhere: bool) -> str:
    """Healthy counters differ, and one node in a hundred has a bad module."""
    counters = {f"dimm/mc{n // 4}/dimm{n % 4}/{kind}": 0 for n in range(32) for kind in ("corrected", "uncorrectable")}
    counters |= {f"ib/mlx5_{n}/1/{it}": rng.randrange(2) for n in range(8) for it in PORT_COUNTERS}
    counters["dimm/mc0/dimm0/corrected"] = 20_000 if everywhere or node % 100 == 0 else rng.randrange(48)
    gauges = {f"fan/Fan{n}": (rng.randrange(8000, 9500), "rpm") for n in range(12)}
    gauges |= {f"fs/{name}/used": (rng.randrange(80), "%") for name in ("(root)", "tmp", "scratch")}
    values = [{"key": key, "value": value, "unit": "errors", "counter": True} for key, value in counters.items()]
    values += [{"key": key, "value": value, "unit": unit} for key, (value, unit) in gauges.items()]
    readings = {"model": f"model {node % 3}", "values": values}
    return json.dumps({"node": f"n{node:05}", "time": "2027-01-05T03:00:00Z", "readings": readings})


def judging() -> None:
    recording = SCRATCH / "readings.jsonl"
    for everywhere, name in (False, "1 in 100 sick"), (True, "all sick"):
        rng = random.Random(1)
        lines = [line(node, rng, everywhere) for node in range(NODES)]
        recording.write_text('{"kilter":"recording","version":1}\n' + "\n".join(lines) + "\n")
        opening = kilter("hosts", "--from", recording).cpu
        run = kilter("health", "--json", "--from", recording)
        sick = {it["node"] for it in run.json["faults"] if it["severity"] != "note"}
        each = len(json.loads(lines[0])["readings"]["values"])
        print(f"{NODES} nodes of {each} readings, {name}: {len(sick)} found")
        print(f"  {run.cpu - opening:.2f} s of CPU, and {opening:.2f} s to read the recording")


if __name__ == "__main__":
    on_a_node("dash")
    on_a_node("bash")
    judging()
