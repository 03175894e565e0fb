"""Child processes under the command."""

import multiprocessing

from tests.switch.commands import python, reported

ZOOM = "scipy.ndimage.zoom"
METHODS = multiprocessing.get_all_start_methods()
WORKERS = """
    import multiprocessing, os, subprocess, sys

    def work():
        import numpy as np
        from scipy.ndimage import zoom
        import cann_ops

        assert zoom(np.ones((200, 200)), 2).shape == (400, 400)
        return cann_ops.get_num_threads()

    if __name__ == "__main__":
        if sys.argv[1] == "child":
            sys.exit(print(work()))
        threads = [work()]
        for method in sys.argv[1:]:
            # Leaving the block kills the worker.
            with multiprocessing.get_context(method).Pool(1) as pool:
                threads.append(pool.apply(work))
        command = f'"{sys.executable}" program.py child'
        threads.append(int(subprocess.check_output(command, shell=True)))
        print(*threads)
"""


def default_threads(folder):
    return int(python("-c", "import cann_ops; print(cann_ops.get_num_threads())", cwd=folder)[1])


def test_children_are_served_counted_and_use_one_thread(tmp_path):
    output, calls = reported(tmp_path, WORKERS, *METHODS)
    assert output == f"{default_threads(tmp_path)} 1{' 1' * len(METHODS)}\n"
    assert calls == {(ZOOM, "served"): 2 + len(METHODS)}


def test_children_take_the_threads_that_the_user_asks_for(tmp_path):
    output, _ = reported(tmp_path, WORKERS, METHODS[0], env={"OMP_NUM_THREADS": "2"})
    assert len(set(output.split())) == 1


def test_workers_that_start_together_are_all_counted(tmp_path):
    source = """
        import multiprocessing, numpy, scipy.ndimage

        def work(barrier):
            barrier.wait()
            scipy.ndimage.zoom(numpy.ones((200, 200)), 2)

        if __name__ == "__main__":
            spawn = multiprocessing.get_context("spawn")
            barrier = spawn.Barrier(4)
            for _ in range(3):
                spawn.Process(target=work, args=[barrier]).start()
            work(barrier)
    """
    assert reported(tmp_path, source) == ("", {(ZOOM, "served"): 4})
