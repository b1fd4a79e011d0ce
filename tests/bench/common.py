"""What the benchmarks share: the binary, a scratch folder, and a CPU clock."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parents[2]
KILTER = Path(os.environ.get("KILTER", PROJECT / "target/release/kilter")).resolve()
_scratch = tempfile.TemporaryDirectory(prefix="kilter-bench-")
SCRATCH = Path(_scratch.name)
os.environ["XDG_CONFIG_HOME"] = str(SCRATCH / "config")
os.environ["XDG_STATE_HOME"] = str(SCRATCH / "state")


@dataclass(frozen=True)
class Run:
    out: str
    cpu: float
    peak_mb: float

    @property
    def json(self) -> Any:
        return json.loads(self.out)


def timed(*command: object, stdin: str = "") -> Run:
    """Runs a command that must exit 0 or 1. Its CPU time includes the children it waited for."""
    with tempfile.TemporaryFile("w+") as source, tempfile.TemporaryFile("w+") as out:
        source.write(stdin)
        source.seek(0)
        child = subprocess.Popen([str(word) for word in command], stdin=source, stdout=out)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in (0, 1):
            sys.exit(f"{command[0]} exited {child.returncode}")
        out.seek(0)
        return Run(out.read(), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def kilter(*args: object, stdin: str = "") -> Run:
    if not KILTER.exists():
        sys.exit("build Kilter first: cargo build --release")
    return timed(KILTER, *args, stdin=stdin)
