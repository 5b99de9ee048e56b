import signal

import pytest

from lsc_rllib.study.signals import interruption


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_waits_for_the_end_even_if_a_scheduler_sends_another(number):
    before, seen = signal.signal(number, signal.SIG_DFL), []

    def study():
        with interruption() as stop:
            signal.raise_signal(number)
            signal.raise_signal(signal.SIGTERM)
            seen.append(bool(stop))

    with pytest.raises(KeyboardInterrupt):
        study()
    assert (seen, signal.signal(number, before)) == ([True], signal.SIG_DFL)


def test_a_study_under_nohup_outlives_its_terminal():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with interruption():
        signal.raise_signal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before)
