"""A build of cann_ops in a worker process, which sleeps unless it is asked something."""

import json
import subprocess
import sys


class BuildError(Exception):
    """Its arguments are the build and what went wrong."""


class Build:
    def __init__(self, name, *folder):
        self.name, self.process = name, None
        self.command = [sys.executable, "-m", "benchmarks.helpers.worker", *folder]

    def tell(self, *request):
        pipe = subprocess.PIPE
        self.process = self.process or subprocess.Popen(
            self.command, stdin=pipe, stdout=pipe, text=True
        )
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def answer(self):
        line = self.process.stdout.readline()
        reply = json.loads(line) if line else {"error": f"exit status {self.close()}"}
        if "error" in reply:
            raise BuildError(self, reply["error"])
        return reply["value"]

    def ask(self, *request):
        self.tell(*request)
        return self.answer()

    def close(self):
        """End the worker, if there is one, and return its exit status."""
        process, self.process = self.process, None
        if process:
            process.communicate()
        return process and process.returncode
