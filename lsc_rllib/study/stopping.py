"""Requests to end a study, held back until its runs and its report are saved."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, current_thread, main_thread

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


@contextmanager
def stop_requests() -> Iterator[Event]:
    """A signal sets the event, and becomes KeyboardInterrupt at the end.

    Only a second Ctrl-C acts at once, since a scheduler may signal both a process and its group.
    """
    asked = Event()

    def handle(number: int, _: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    signals = _SIGNALS if current_thread() is main_thread() else []
    previous = {number: signal.signal(number, handle) for number in signals if not _nohup(number)}
    try:
        yield asked
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if asked.is_set():
        raise KeyboardInterrupt


def _nohup(number: signal.Signals) -> bool:
    return number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN
