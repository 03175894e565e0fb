"""A class of asv benchmarks for each row: its time and peak memory, on one thread and on all."""

import numpy as np

import cann_ops
from benchmarks.helpers.timing import rest
from benchmarks.helpers.versions import version_of
from benchmarks.workloads import ARRAY_ROWS

THREADS = {"one": 1, "all": cann_ops.get_num_threads()}
# How a commit that is older than a row says that it lacks a name, an argument or a mode.
LACKING = ImportError, AttributeError, KeyError, TypeError, ValueError


class _Row:
    params, param_names = [list(THREADS)], ["threads"]
    # asv makes the inputs again for every sample, so take few samples of several calls.
    repeat = (3, 5, 2.0)
    sample_time = 0.05

    def setup(self, threads):
        cann_ops.set_num_threads(THREADS[threads])
        try:
            self.case = self.row.make()
            self.prepare(self.case.run())
        except LACKING as error:
            raise NotImplementedError from error  # which has asv skip it
        rest()

    def prepare(self, result):
        pass


class _Allocating(_Row):
    def time_call(self, threads):
        self.case.run()

    def peakmem_call(self, threads):
        """The whole process, inputs included; `limits memory` gives a call's own share."""
        self.case.run()


class _Reusing(_Row):
    def prepare(self, result):
        self.out = np.ones_like(result)

    def time_call(self, threads):
        self.case.run(out=self.out)


def _classes():
    for name, row in ARRAY_ROWS.items():
        fields = {"row": row, "version": version_of(row.make), "__module__": __name__}
        for suffix, base in [("", _Allocating), ("_out", _Reusing)][: 1 + row.make.func.takes_out]:
            title = name.replace("-", "_") + suffix
            yield title, type(title, (base,), fields)


globals().update(_classes())
