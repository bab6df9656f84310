"""How a long-running process is asked to stop."""

import signal
import time


class StopSignal:
    """A plain flag, because a signal handler that takes a lock can deadlock its own thread."""

    def __init__(self) -> None:
        self.received = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            # `nohup` asks for a hang-up to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._receive)

    def wait(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self.received and time.monotonic() < deadline:
            time.sleep(min(0.05, seconds))
        return self.received

    def _receive(self, *_: object) -> None:
        self.received = True
