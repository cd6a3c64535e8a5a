"""The signals that ask a command to end."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stopping_signals(at_once: bool = False) -> Iterator[list[int]]:
    """Gives a list, to which each signal is only added, so that none cuts a save short.

    With `at_once`, a signal ends the command as an exception would, which removes scratch files.
    """
    caught: list[int] = []

    def handle(number: int, _: object) -> None:
        caught.append(number)
        if at_once and len(caught) == 1:  # A second one must not stop the cleaning up.
            raise KeyboardInterrupt

    numbers = [signal.SIGTERM, signal.SIGINT]
    # Under nohup, a hang-up is meant to be ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        if at_once and caught:  # DuckDB turns the exception into one of its own.
            raise SystemExit(128 + caught[0])
