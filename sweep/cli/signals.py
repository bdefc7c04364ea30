"""Let a command clean up however it is told to stop."""

import signal
import time

_REPEAT_S = 5


def interrupt_on_signals() -> None:
    """Make SIGTERM and a closed terminal raise KeyboardInterrupt, as Ctrl-C does.

    A quick repeat is ignored. `timeout` and batch queues send two, and people press twice, which
    would cut short the cancelling of jobs.
    """
    last = -float("inf")

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() > last + _REPEAT_S:
            last = time.monotonic()
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    # Under nohup it is ignored, and must stay so.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, interrupt)
