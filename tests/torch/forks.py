"""Run programs in forks of one process, so that they share its slow imports."""

import json
import subprocess
import sys
import tempfile
import textwrap
from contextlib import AbstractContextManager
from pathlib import Path

_LOOP = """
import json, os, signal, sys
for line in sys.stdin:
    if not (child := os.fork()):
        break
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
else:
    os._exit(0)
source, folder = json.loads(line)
for descriptor in 1, 2:
    os.dup2(os.open(f"{folder}/{descriptor}", os.O_WRONLY | os.O_CREAT), descriptor)
signal.alarm(300)
exec(source, {"__name__": "__main__"})
"""


class ForkServer(AbstractContextManager):
    def __init__(self, imports):
        command = [sys.executable, "-c", imports + _LOOP]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __exit__(self, *exception):
        self._process.communicate()

    def run(self, source):
        """Return what a program prints. It must exit normally, with nothing on stderr."""
        with tempfile.TemporaryDirectory() as folder:
            request = json.dumps([textwrap.dedent(source), folder])
            print(request, file=self._process.stdin, flush=True)
            status = int(self._process.stdout.readline())
            assert (status, Path(folder, "2").read_text()) == (0, "")
            return Path(folder, "1").read_text()
