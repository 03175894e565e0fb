"""Hand this process over to a program: its streams, its signals and its exit status."""

import os
import signal
import sys
from typing import NoReturn

from .workers import MAIN_PROCESS

if sys.platform != "win32":

    def launch(command: list[str], environment: dict[str, str]) -> NoReturn:
        for number in signal.SIGPIPE, signal.SIGXFSZ:  # A command would inherit Python's SIG_IGN.
            signal.signal(number, signal.SIG_DFL)
        os.execve(command[0], command, environment | {MAIN_PROCESS: str(os.getpid())})

else:
    import ctypes
    import subprocess

    from .startup.cann_ops_report import SETTING, print_at_exit

    _EXTENDED_LIMITS = 9  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION: 36 words, with flags in the fifth
    _SILENT_BREAKAWAY_OK, _KILL_ON_JOB_CLOSE = 0x1000, 0x2000

    def launch(command: list[str], environment: dict[str, str]) -> NoReturn:
        """Windows has no exec, so wait for the program, and then print its report."""
        for number in signal.SIGINT, signal.SIGBREAK:  # The console tells the program too.
            signal.signal(number, signal.SIG_IGN)
        environment = environment | {MAIN_PROCESS: "first"}  # See startup/sitecustomize.py.
        print_at_exit(environment.get(SETTING, ""))
        program = subprocess.Popen(command, env=environment, close_fds=False)
        _end_with_this_process(program._handle)
        status = program.wait()
        sys.exit(ctypes.c_int32(status).value)  # Python would turn one from 2^31 up into -1.

    def _end_with_this_process(process: int) -> None:
        """Whoever kills the command means the program. Its own children are left alone."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)()
        limits[4] = _SILENT_BREAKAWAY_OK | _KILL_ON_JOB_CLOSE
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(process))
