"""Being asked to end, without losing work."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread, current_thread, main_thread
from time import monotonic

_ALWAYS = signal.SIGINT, signal.SIGTERM
_UNLESS_TAKEN = "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU"  # As by nohup.
_GRACE, _RETRY = 1, 0.02  # Seconds.


@contextmanager
def interruption(may_stop: Callable[[], bool] = bool) -> Iterator[list[int]]:
    """The signals so far, for the block to heed. They end it with KeyboardInterrupt.

    If it is slow to, that comes as soon as it `may_stop`, and after a second Ctrl-C at once.
    """
    signals, over, deadline = list[int](), Event(), 0.0

    def press() -> None:
        while not over.wait(_RETRY):
            if monotonic() > deadline and may_stop():  # A real signal also ends a wait.
                signal.pthread_kill(main_thread().ident or 0, signal.SIGTERM)

    def handle(number: int, _: object) -> None:
        nonlocal deadline
        signals.append(number)
        if len(signals) == 1:
            deadline = monotonic() + _GRACE
            presser.start()
        elif signals.count(signal.SIGINT) > 1 or (monotonic() > deadline and may_stop()):
            raise KeyboardInterrupt

    presser = Thread(target=press, daemon=True)
    others = [getattr(signal, name) for name in _UNLESS_TAKEN if hasattr(signal, name)]
    numbers = [*_ALWAYS, *(each for each in others if signal.getsignal(each) == signal.SIG_DFL)]
    previous = {n: signal.signal(n, handle) for n in numbers if current_thread() is main_thread()}
    try:
        yield signals
    finally:
        over.set()
        if signals:
            presser.join()
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if signals:
        raise KeyboardInterrupt
