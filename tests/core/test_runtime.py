"""CPU levels and threads."""

import ctypes
import os
import pickle
import re
import subprocess
import sys
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl

import cann_ops
from cann_ops._core.runtime import levels, platform, team
from tests.ops import calls
from tests.support import assert_same_bits, needs_fork, run_python

needs_openmp = pytest.mark.skipif(not cann_ops.runtime_info()["openmp"], reason="a serial build")
needs_memory_cap = pytest.mark.skipif(not platform.IS_LINUX, reason="only Linux has RLIMIT_AS")

EVERY_CALL = """
import gc, os, pickle, signal, sys, threading
import numpy as np
import cann_ops
from cann_ops._core.runtime import dispatch
dispatch.SERIAL_BELOW = 0
cann_ops.set_num_threads(2)
with open(sys.argv[1], "rb") as file:
    every_call = pickle.load(file)

def bits():
    results = [call() for call in every_call]
    return [a.tobytes() for r in results for a in (r if isinstance(r, tuple) else [r])]

def process():
    import psutil
    return psutil.Process()

def cap_memory(room):
    import resource
    limit = resource.RLIM_INFINITY if room is None else process().memory_info().vms + room
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
"""


def run_with_calls(program, dtypes=(np.float32,)):
    """The calls are pickled, since importing the tests' helpers would take most of the time."""
    every_call = [call.bound() for dtype in dtypes for call in calls.one_of_each(dtype).values()]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "calls").write_bytes(pickle.dumps(every_call))
        return run_python("-c", EVERY_CALL + textwrap.dedent(program), Path(folder, "calls"))


def info_under(**environment):
    program = "import cann_ops; print(*map(cann_ops.runtime_info().get, ['level', 'threads']))"
    return subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def test_the_best_level_is_chosen_unless_capped():
    available = cann_ops.runtime_info()["available_levels"]
    assert info_under(CANN_OPS_ISA="").stdout.split()[0] == available[-1]
    for level in available:
        assert info_under(CANN_OPS_ISA=level).stdout.split()[0] == level
    assert "CANN_OPS_ISA must be one of" in info_under(CANN_OPS_ISA="mmx").stderr


def test_a_level_that_is_absent_gives_way_to_a_lower_one(monkeypatch):
    monkeypatch.setattr(levels, "AVAILABLE", ("avx2",))
    monkeypatch.setenv("CANN_OPS_ISA", "avx512")
    assert levels.best_level() == "avx2"
    monkeypatch.setenv("CANN_OPS_ISA", "portable")
    with pytest.raises(ImportError, match=r"none of the CPU levels .*portable.*CANN_OPS_LEVELS"):
        levels.best_level()


def test_importing_does_not_turn_on_the_gil():
    program = """
import sys
has_gil = getattr(sys, "_is_gil_enabled", lambda: True)
before = has_gil()
import cann_ops.acl
print(has_gil() == before)
"""
    assert run_python("-c", program).strip() == "True"


def test_importing_leaves_slow_packages_alone():
    program = "import sys, cann_ops; print({'torch', 'ml_dtypes'} & set(sys.modules))"
    assert run_python("-c", program).strip() == "set()"


@needs_openmp
def test_the_default_thread_count_follows_openmp():
    assert info_under(OMP_NUM_THREADS="1").stdout.split()[1] == "1"
    assert int(info_under(OMP_NUM_THREADS="100000").stdout.split()[1]) <= 512
    with threadpoolctl.threadpool_limits(1):
        assert cann_ops.get_num_threads() == 1


@needs_openmp
def test_threadpoolctl_limits_only_the_thread_that_calls_it():
    with ThreadPoolExecutor(1) as pool:
        usual = pool.submit(cann_ops.get_num_threads).result()
        with threadpoolctl.threadpool_limits(1, "openmp"):
            assert pool.submit(cann_ops.get_num_threads).result() == usual


@needs_openmp
def test_threadpoolctl_restores_the_default():
    program = """
import cann_ops, threadpoolctl
with threadpoolctl.threadpool_limits(7, "openmp"):
    print(cann_ops.get_num_threads())
print(cann_ops.get_num_threads())
"""
    default = info_under().stdout.split()[1]
    assert run_python("-c", program).split() == [str(min(7, platform.cpu_quota())), default]


@needs_openmp
def test_the_default_follows_pytorch_but_not_a_mock_of_it():
    program = """
import sys, unittest.mock, cann_ops
usual = cann_ops.get_num_threads()
torch = sys.modules["torch"] = unittest.mock.MagicMock()
print(cann_ops.get_num_threads() == usual)
torch.get_num_threads.return_value = 1
print(cann_ops.get_num_threads())
"""
    assert run_python("-c", program).split() == ["True", "1"]


def test_no_openmp_runtime_is_linked_or_offered():
    library = ctypes.CDLL(team.__file__)
    assert hasattr(library, "PyInit_team")
    for name in "GOMP_parallel", "__kmpc_fork_call", "omp_get_thread_num", "omp_get_max_threads":
        assert not hasattr(library, name)


def test_only_the_platform_file_has_linuxs_calls():
    linux = re.compile(r"/proc/|/sys/|sched_[gs]etaffinity|MADV_|_COARSE\b|__linux__|\"linux\"")
    root = Path(platform.__file__).parents[2]
    sources = [p for p in root.rglob("*") if p.suffix in (".py", ".pyx", ".pxd", ".h", ".cpp")]
    assert [p.name for p in sources if linux.search(p.read_text("utf-8"))] == ["platform.py"]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, float("inf")),
        ({"cpu.cfs_quota_us": "300000\n", "cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu.cfs_quota_us": "-1\n", "cpu.cfs_period_us": "100000\n"}, float("inf")),
        ({}, float("inf")),
    ],
)
def test_the_container_quota(monkeypatch, files, cores):
    monkeypatch.setattr(platform, "_read_status", lambda path: files.get(path.split("/")[-1], ""))
    assert platform.cpu_quota() == cores


@pytest.mark.parametrize(
    ("n", "error"), [(0, ValueError), (513, ValueError), (2.0, TypeError), (True, TypeError)]
)
def test_a_bad_thread_count_changes_nothing(n, error):
    before = cann_ops.get_num_threads()
    with pytest.raises(error, match="n must be"):
        cann_ops.set_num_threads(n)
    assert cann_ops.get_num_threads() == before


@needs_openmp
def test_the_threads_asked_for_really_start():
    program = """
        before = process().num_threads()
        cann_ops.set_num_threads(5)
        bits()
        print(process().num_threads() - before)
    """
    assert int(run_with_calls(program)) == 4


def test_eight_python_threads_share_one_layer(threads):
    threads(2)
    call = calls.Deform((1, 16, 12, 13), 20, (3, 3), np.float32, padding=1)
    layer = cann_ops.DeformConv2d(call["weight"], call["bias"], padding=1)
    # The two types have the layer pack its weights again and again.
    inputs = [call["x"].astype(dtype) for dtype in (np.float32, np.float64)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: layer(x, call["offset"], call["mask"]), inputs * 24))
    for x, result in zip(inputs * 24, results, strict=True):
        assert_same_bits(result, call.run(x=x))


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer pads every frame")
def test_the_smallest_documented_stack_is_enough(level, monkeypatch):
    monkeypatch.setenv("CANN_OPS_ISA", level)
    program = """
        expected = bits()
        threading.stack_size(128 * 1024)
        threading.Thread(target=lambda: print(bits() == expected)).start()
    """
    assert run_with_calls(program, [np.float16, np.float32, np.float64]).strip() == "True"


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer pads every frame")
def test_that_stack_is_enough_for_every_way_of_resampling(level, monkeypatch):
    monkeypatch.setenv("CANN_OPS_ISA", level)
    program = """
        from cann_ops import deform_attention, deform_attention_backward, ndimage, resize, warp
        rng = np.random.default_rng(0)
        volume, matrix = rng.random((9, 20, 21, 22)) * 9, rng.random((3, 4))
        value, locations = rng.random((1, 30, 2, 20)), rng.random((1, 70, 2, 1, 4, 2))

        def results():
            for x in (volume.astype(code) for code in ("u1", "f2", "f4", "f8")):
                for mode in "nearest", "bilinear", "bicubic", "spline", "vote":
                    yield warp(x, matrix=matrix, mode=mode, padding_mode="wrap")
                    yield resize(x, (30, 7, 40), mode)
                yield resize(x, (7, 7), antialias=True)
            yield ndimage.affine_transform(volume[0], matrix, order=5, mode="nearest")
            yield ndimage.spline_filter1d(volume.ravel())
            for dtype in "f2", "f8":
                arguments = value.astype(dtype), [[5, 6]], locations, locations[..., 0]
                yield (y := deform_attention(*arguments))
                yield from deform_attention_backward(y, *arguments)

        expected = list(results())
        threading.stack_size(128 * 1024)
        same = map(np.array_equal, results(), expected)
        threading.Thread(target=lambda: print(all(same))).start()
    """
    assert run_with_calls(program).strip() == "True"


@needs_fork
def test_a_fork_while_another_thread_computes():
    program = """
        expected, stop, right = bits(), threading.Event(), []
        def compute():
            while not stop.is_set():
                right.append(bits() == expected)
        other = threading.Thread(target=compute)
        other.start()
        for _ in range(10):
            child = os.fork()
            if not child:
                signal.alarm(60)
                os._exit(int(bits() != expected))
            right.append(os.waitpid(child, 0)[1] == 0)
        stop.set()
        other.join()
        print(all(right))
    """
    assert run_with_calls(program).strip() == "True"


@needs_memory_cap
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer maps terabytes")
def test_a_memory_cap_raises_and_the_next_call_works():
    program = """
        expected = bits()
        x, grid = np.zeros((1, 64, 512, 512), "f"), np.zeros((1, 512, 512, 2), "f")
        offset, weight = np.zeros((1, 2, 512, 512), "f"), np.ones((64, 64, 1, 1), "f")
        out = np.ones_like(x)
        cap_memory(2**24)
        for too_large in (
            lambda: cann_ops.im2col(x, 3),
            lambda: cann_ops.pack([x, x]),
            lambda: cann_ops.warp(x, matrix=np.eye(2, 3)),
            lambda: cann_ops.grid_sample_backward(x, x, grid),
            # These have their result, and fail on scratch memory.
            lambda: cann_ops.grid_sample(x, grid, out=out),
            lambda: cann_ops.deform_conv2d(x, offset, weight, out=out),
        ):
            try:
                too_large()
            except MemoryError:
                print(out.min() == 1 and bits() == expected)
    """
    assert run_with_calls(program).split() == ["True"] * 6


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer holds on to freed memory")
def test_no_call_leaks():
    program = """
        def repeat(count):
            for index in range(count):
                every_call[index % len(every_call)]()
                if index % 1000 == 0:
                    gc.collect()  # This empties Python's lists of free objects, which fill slowly.
        memory = process().memory_info
        def growth():
            before = memory().rss
            repeat(int(os.environ.get("CANN_OPS_CALLS", 12000)))
            return memory().rss - before
        repeat(2000)
        # A leak shows in each round. On a busy machine a worker may first touch its pages in one.
        print(min(growth(), growth()))
    """
    assert int(run_with_calls(program)) < 2**18
