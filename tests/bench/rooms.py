"""Seeded machine rooms with planted faults, on which the weights of rules/heat are fitted and scored.

Every room has its own hardware, so that no one site's constants are learned. The ranges take in what real
telemetry shows: like nodes that differ by 3 to 16% in how well they shed heat, processors that follow the inlet
fully or hardly at all, jobs that differ by half in power at one load, and meters that are read late.
"""

import json
import math
import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

STEPS, STEP_SECONDS, LIMIT = 40, 120, 100
# A fault is due to be found once it has made a reading this much higher than it would have been.
TELLING = 8.0
HEALTHY = ("quiet", "hot nodes", "hot rack", "hot room")
OF_NODES = ("fan", "sink", "old sink", "rested sink", "setting", "sensor", "stuck", "gpu")
FAULTS = (*OF_NODES, "rack", "room", "overload", "two")
CAUSES = {"sink": "fan", "old sink": "fan", "rested sink": "fan", "stuck": "sensor", "overload": "room"}
VIEWS = ("metered", "bmc", "unmetered", "first", "first unmetered")


@dataclass(frozen=True)
class Model:
    """A purchase of like nodes."""

    name: str
    sockets: int
    threads: int
    watts: float  # of a socket, at its power limit
    rise: float  # of a socket at that power, with its fans at rest
    spread: float
    downstream: float
    follows_inlet: float
    fan_gain: float  # the share of the rise that full fans take away
    gpus: int
    has_cores: bool


@dataclass(frozen=True)
class Work:
    load: float = 0.0
    power: float = 1.0
    fills_sockets: bool = False
    gpu: float = 0.0
    until: int = 0


@dataclass
class Flaw:
    air: float = 0.0
    coupling: float = 1.0  # the share of that which reaches water-cooled processors
    sinks: dict[int, float] = field(default_factory=dict)
    dead_fan: bool = False
    power: float = 1.0
    gpu: float = 1.0
    sensor: str = ""
    size: float = 0.0


@dataclass
class Body:
    """A node's temperatures. Each node has a second, to which no fault happens."""

    sockets: list[float]
    gpu: float = 30.0
    fans: float = 0.0
    inlet: float = 0.0
    watts: list[float] = field(default_factory=list)
    throttling: bool = False


@dataclass
class Node:
    name: str
    rack: str
    slot: int
    model: Model
    air: float
    quality: list[float]
    sits_badly: bool
    real: Body
    sound: Body
    work: Work = Work()
    flaw: Flaw = field(default_factory=Flaw)
    cause: str = ""
    excess: float = 0.0
    metered: float = 0.0

    def settle(self, body: Body, flaw: Flaw, supply: float) -> None:
        model, work = self.model, self.work
        body.inlet, body.throttling, body.watts = supply + self.air + flaw.air, False, []
        # Water keeps the processors from following the air, but not from following a failure that it shares.
        base = 22 + model.follows_inlet * (body.inlet - 22) + (1 - model.follows_inlet) * flaw.air * flaw.coupling
        cooling, upstream = 1 - model.fan_gain * body.fans, 0.0
        for n in range(model.sockets):
            busy = min(1.0, max(0.0, work.load * model.sockets - n)) if work.fills_sockets else work.load
            power = 0.17 + 0.83 * work.power * flaw.power * busy * (1.5 - 0.5 * busy)
            per_power = model.rise * self.quality[n] * cooling * flaw.sinks.get(n, 1.0)
            around = base + upstream * model.downstream * cooling
            most = max(0.1, (LIMIT - 2 - around) / per_power)
            body.throttling |= power > most
            power = upstream = min(power, most)
            body.sockets[n] += 0.85 * (around + per_power * power - body.sockets[n])
            body.watts.append(power * model.watts)
        gpu = body.inlet + (8 + 40 * work.gpu) * self.quality[-1] ** 0.5 * flaw.gpu * (1.3 if flaw.dead_fan else 1.0)
        body.gpu += 0.85 * (min(gpu, 90.0) - body.gpu)
        body.fans += 0.5 * (min(1.0, max(0.0, max(body.sockets) - 65) / 25) - body.fans)


@dataclass
class Room:
    """`lines` has a list for each step. `due` holds the planted causes that became telling."""

    nodes: list[Node]
    lines: list[list[dict[str, Any]]]
    due: set[str]

    def recording(self, view: str) -> str:
        hidden = ["package_watts", "gpu_watts"] * (view not in ("metered", "first"))
        hidden += ["watts", "inlet"] * view.endswith("unmetered")
        lines = self.lines[-1] if view.startswith("first") else [line for step in self.lines for line in step]
        kept = ({key: value for key, value in line.items() if key not in hidden} for line in lines)
        return "".join(json.dumps(line) + "\n" for line in kept)


def build(rng: random.Random, with_gpus: bool) -> list[Node]:
    def model(name: str, gpus: int) -> Model:
        follows, gain = rng.choice([(1.0, rng.uniform(0.1, 0.3)), (1.0, rng.uniform(0, 0.2)), (0.2, 0.0)])
        sockets, threads = rng.choice([1, 2, 2, 2, 2, 4]), rng.choice([1, 1, 2])
        spread, downstream = rng.choice([0.03, 0.05, 0.07, 0.1, 0.16]), rng.uniform(0, 12)
        rise = rng.uniform(30, 56) * (1 - spread)
        watts = rng.uniform(120, 350)
        return Model(name, sockets, threads, watts, rise, spread, downstream, follows, gain, gpus, rng.random() < 0.8)

    first, nodes = model("a", 0), []
    second = model("b", rng.choice([1, 4]) if with_gpus else 0)
    for rack, kind in enumerate([first] * rng.randint(2, 3) + [rng.choice([first, second]), second]):
        size, offset, top = rng.randint(8, 13), rng.gauss(0, 1.5), rng.uniform(0, 6)
        for slot in range(size):
            # One heat sink in thirty has always sat badly, which is a fault only near the limit.
            quality = [rng.lognormvariate(0, kind.spread) for _ in range(kind.sockets + 1)]
            sits_badly = rng.random() < 1 / 30
            quality[rng.randrange(kind.sockets)] *= 1 + sits_badly * kind.spread * rng.uniform(2, 4)
            real, sound = (Body([40.0] * kind.sockets) for _ in range(2))
            air = offset + top * slot / size + rng.gauss(0, 1)
            nodes.append(Node(f"r{rack}n{slot:02}", f"r{rack}", slot + 1, kind, air, quality, sits_badly, real, sound))
    return nodes


def new_work(rng: random.Random, step: int, idle: float, most_power: float) -> Work:
    until = step + 2 + int(rng.expovariate(1 / 16))
    if rng.random() < idle:
        return Work(until=until)
    load = rng.choice([1.0, 1.0, rng.uniform(0.1, 1.0)])
    return Work(load, rng.uniform(0.55, most_power), rng.random() < 0.4, rng.uniform(0.2, 1.0), until)


def plant(what: str, nodes: list[Node], rng: random.Random) -> None:
    if what == "two":
        # A node's own fault, in a rack or a room that is warm as well.
        plant(rng.choice(["rack", "room"]), nodes, rng)
        one = rng.choice([it for it in nodes if it.cause])
        shared_flaw = one.flaw
        plant(rng.choice(["sink", "fan", "sensor"]), [one], rng)
        one.flaw.air, one.flaw.coupling = shared_flaw.air, shared_flaw.coupling
        return
    one, between = rng.choice([it for it in nodes if it.model.gpus or what != "gpu"]), rng.uniform
    racks = sorted({it.rack for it in nodes})
    shared = rng.sample(racks, rng.randint(min(2, len(racks)), len(racks)))
    like = [it for it in nodes if it.model == one.model]
    # A setting drifts on a few nodes, or on a whole rack where two more show what is usual.
    mates = [it for it in like if it.rack == one.rack]
    drifted = mates if 3 * len(mates) <= len(like) and rng.random() < 0.5 else mates[: rng.randint(1, 2)]
    struck = {
        "quiet": [],
        "hot nodes": rng.sample(nodes, min(5, len(nodes))),
        "hot rack": [it for it in nodes if it.rack == one.rack],
        "rack": [it for it in nodes if it.rack == one.rack],
        "hot room": nodes,
        "overload": nodes,
        "room": [it for it in nodes if it.rack in shared],
        "setting": drifted,
    }.get(what, [one])
    air, coupled, unevenness, size = between(8, 22), between(0.2, 1), between(0, 0.4), rng.random()
    for it in struck:
        sockets, hard = range(it.model.sockets), Work(1.0, between(0.65, 1.0), False, between(0.8, 1.0), STEPS)
        if what in HEALTHY:
            it.work = Work(1.0, 1.0 + 0.15 * size, False, 1.0, STEPS)
            continue
        it.cause = CAUSES.get(what, what)
        if what in ("rack", "room"):
            it.flaw = Flaw(air=air * rng.lognormvariate(0, unevenness), coupling=coupled)
        elif what == "overload":
            it.flaw, it.work = Flaw(air=air + 22), hard
        elif what in ("sensor", "stuck"):
            it.flaw = Flaw(sensor=what if what == "stuck" else rng.choice(["offset", "leaping", "absurd"]), size=size)
        elif what == "fan":
            worse = between(1.3, 1.9)
            it.flaw, it.work = Flaw(sinks=dict.fromkeys(sockets, worse), dead_fan=rng.random() < 0.7), hard
        else:
            sink = Flaw(sinks={rng.choice(sockets): between(1.3, 2.2)})
            it.flaw = {"setting": Flaw(power=1.25 + 0.3 * size), "gpu": Flaw(gpu=between(1.5, 2.1))}.get(what, sink)
            it.work = hard if what != "old sink" else it.work


def line(node: Node, step: int, rng: random.Random) -> dict[str, Any]:
    model, body, flaw = node.model, node.real, node.flaw
    shown = [round(it + rng.gauss(0, 0.7)) for it in body.sockets]
    false = {"stuck": 82 + 16 * flaw.size, "offset": shown[0] + 20 + 20 * flaw.size, "absurd": 104 + 12 * flaw.size}
    shown[0] = round((false | {"leaping": shown[0] + (STEPS - step) % 2 * 35}).get(flaw.sensor, shown[0]))
    hotter = max(shown) - max(node.sound.sockets) if flaw.gpu == 1 else body.gpu - node.sound.gpu
    node.excess = max(hotter, node.excess if node.work.load == 0 and flaw.sinks else 0)
    sensors = [{"kind": "package", "socket": n, "celsius": it, "crit": LIMIT} for n, it in enumerate(shown)]
    sensors += [{"kind": "gpu", "index": n, "celsius": round(body.gpu) - 3 * n, "crit": 90} for n in range(model.gpus)]
    gpu_watts = [round(50 + 350 * node.work.gpu)] * model.gpus
    # A BMC's watts are sometimes those of the reading before.
    if not node.metered or rng.random() < 0.8:
        node.metered = round((sum(body.watts) + sum(gpu_watts) + 70) * rng.gauss(1, 0.02))
    time = datetime(2026, 2, 1, tzinfo=UTC) + timedelta(seconds=step * STEP_SECONDS)
    cores = 16 * model.sockets
    told: dict[str, Any] = {
        "node": node.name,
        "time": f"{time:%FT%TZ}",
        "cpus": cores * model.threads,
        "busy": round(cores * node.work.load, 1),
        "watts": node.metered,
        "package_watts": [round(it * rng.gauss(1, 0.015)) for it in body.watts],
        "inlet": round(body.inlet),
        "sensors": sensors,
    } | ({"gpu_watts": gpu_watts} if gpu_watts else {})
    if step < STEPS - 1:
        return told
    for n, celsius in enumerate(body.sockets * model.has_cores):
        for core in (0, 1):
            sensors.append({"kind": "core", "socket": n, "index": core, "celsius": round(celsius - rng.uniform(0, 5))})
    fans = [{"name": f"fan{n}", "rpm": round(7000 + 8000 * body.fans) * (n > 0 or not flaw.dead_fan)} for n in (0, 1)]
    governor = "performance" if flaw.power > 1 else "schedutil"
    return told | {
        "labels": {"rack": node.rack, "slot": str(node.slot)},
        "facts": {"hw/product": model.name, "cpu/governor": governor, "cpu/smt": "on" if model.threads > 1 else "off"},
        "cooling": {"fans": fans, "throttles": int(body.throttling), "throttling": body.throttling},
    }


def simulate(what: str, seed: int) -> Room:
    rng = random.Random(f"{seed} {what}")
    nodes = build(rng, what == "gpu" or rng.random() < 0.4)
    onset = 0 if what == "old sink" else STEPS - rng.randint(12 if what in ("rested sink", "stuck") else 5, 18)
    supply, phase, idle, sheds = rng.uniform(16, 26), rng.uniform(0, 6), rng.uniform(0.05, 0.4), rng.random() < 0.3
    most_power, lines = rng.uniform(0.7, 1.05), []
    for step in range(-3, STEPS):
        work = new_work(rng, step, idle, most_power)
        for node in nodes:
            if node.work.until <= step:
                # Neighbours that come free together often get one job.
                node.work = work = work if rng.random() < 0.6 else new_work(rng, step, idle, most_power)
        if step == onset:
            plant(what, nodes, rng)
        for node in nodes:
            if node.cause and step == STEPS - 5 and what in ("old sink", "rested sink"):
                node.work = Work(float(what == "old sink"), rng.uniform(0.65, 1.0), until=STEPS)
            if node.cause and step == STEPS - 3 and what == "room" and sheds:
                node.work = Work(node.work.load, 0.4, until=STEPS)
            if node.cause and step == STEPS - 6 and what == "stuck":
                node.work = Work(float(node.work.load < 0.5), until=STEPS)
            air = supply + 1.5 * math.sin(phase + step / 25)
            node.settle(node.real, node.flaw, air)
            node.settle(node.sound, Flaw(), air)
        lines.append([line(node, step, rng) for node in nodes])
    due = {it.cause for it in nodes if it.cause and it.excess >= TELLING}
    for node in nodes:
        if node.sits_badly and not node.cause and max(node.real.sockets) >= LIMIT - 11:
            node.cause = "fan"
    return Room(nodes, lines[3:], due)
