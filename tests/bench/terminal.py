"""The console in a pseudo-terminal, with every byte and its time."""

import fcntl
import os
import pty
import select
import struct
import termios
import time
from pathlib import Path

from common import KILTER

END_OF_FRAME = b"\x1b[?2026l"


class Console:
    def __init__(self, *args: str, size: tuple[int, int]) -> None:
        self.started = time.perf_counter()
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
            os.execve(KILTER, [str(KILTER), *args], os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"})
        self.unread = b""

    def frame(self, patience: float = 10) -> bytes | None:
        """The next whole frame, or None if none comes in time."""
        deadline = time.perf_counter() + patience
        while END_OF_FRAME not in self.unread:
            if not select.select([self.fd], [], [], max(0, deadline - time.perf_counter()))[0]:
                return None
            self.unread += os.read(self.fd, 1 << 20)
        frame, _, self.unread = self.unread.partition(END_OF_FRAME)
        return frame + END_OF_FRAME

    def frames(self, seconds: float) -> list[bytes]:
        deadline, frames = time.perf_counter() + seconds, []
        while (frame := self.frame(deadline - time.perf_counter())) is not None:
            frames.append(frame)
        return frames

    def answer(self, key: str, shown: bytes) -> tuple[float, bytes]:
        """The frame that holds `shown`, and the seconds to it from the key."""
        self.frames(0)
        start = time.perf_counter()
        os.write(self.fd, key.encode())
        while (frame := self.frame()) is not None:
            if shown in frame:
                return time.perf_counter() - start, frame
        raise SystemExit(f"no {shown!r} after {key!r}")

    def peak_mb(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    def quit(self) -> None:
        os.write(self.fd, b"q")
        try:
            self.frames(5)
        except OSError:  # the terminal closes as the console ends
            pass
        os.waitpid(self.pid, 0)
