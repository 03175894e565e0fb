"""Time and peak memory of each workload, on one thread and on all."""

import cann_ops
from benchmarks.workloads import ARRAY_ROWS

THREADS = {"one": 1, "all": cann_ops.get_num_threads()}


class Workloads:
    params = (list(ARRAY_ROWS), list(THREADS))
    param_names = ("row", "threads")
    # asv makes the inputs again for every sample, so take few samples of several calls.
    repeat = (3, 5, 2.0)
    sample_time = 0.05

    def setup(self, row, threads):
        cann_ops.set_num_threads(THREADS[threads])
        self.case = ARRAY_ROWS[row].make()

    def time_call(self, row, threads):
        self.case.run()

    def peakmem_call(self, row, threads):
        """The whole process, inputs included; `benchmarks.limits` gives a call's own share."""
        self.case.run()
