"""A timer that raises a signal, on every system. Child programs start with this file's text."""

import _thread
import signal
import time

if hasattr(signal, "setitimer"):
    ALARM = signal.SIGALRM

    def set_alarm(seconds):
        signal.setitimer(signal.ITIMER_REAL, seconds)

else:
    # As with Windows's own signals, another thread marks it as pending, and no wait is cut short.
    ALARM = signal.SIGBREAK
    _latest = [None]

    def set_alarm(seconds):
        _latest[0] = mine = object()
        if seconds:
            _thread.start_new_thread(_ring, (seconds, mine))

    def _ring(seconds, mine):
        time.sleep(seconds)
        if _latest[0] is mine:
            _thread.interrupt_main(ALARM)
