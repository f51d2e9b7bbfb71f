"""Threads, forks and imports."""

import ctypes
import multiprocessing
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import poolkit
import pytest
from numpy.testing import assert_array_equal
from poolkit import Layer

LARGE = np.random.default_rng(4).random((8, 256, 256), np.float32)
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


@pytest.fixture(autouse=True)
def default_threads():
    yield
    poolkit.set_num_threads(None)


def test_thread_count_changes_no_bit():
    default, results = poolkit.get_num_threads(), []
    for count in (1, 3):
        poolkit.set_num_threads(count)
        assert poolkit.get_num_threads() == count
        results.append(poolkit.avg_pool(LARGE, 5, 1))
    assert_array_equal(*results)
    poolkit.set_num_threads(None)
    assert poolkit.get_num_threads() == default


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", np.array([1, 2])])
def test_bad_thread_counts_are_refused(count):
    with pytest.raises(poolkit.Error, match="thread count"):
        poolkit.set_num_threads(count)


def test_threads_share_a_layer_while_its_plans_are_evicted():
    layer, expected = Layer("poolkit.max(2)"), poolkit.max_pool(LARGE, 2)

    def check(rows):
        for _ in range(3):
            assert_array_equal(layer(LARGE[:, : 2 * rows]), expected[:, :rows])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, list(range(1, 60)) * 2))


def test_threads_race_for_a_layers_shortcuts():
    layer, inputs = Layer("poolkit.max([1])"), [np.arange(size) for size in range(1, 25)]

    def check(seed):
        for i in np.random.default_rng(seed).integers(len(inputs), size=5000):
            assert len(layer(inputs[i])) == i + 1

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, range(4)))


def test_the_gil_stays_as_python_was_built():
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    assert has_gil != IS_FREE_THREADED


def test_constants_keep_their_references():
    """They are immortal only from Python 3.12 on, whose headers may have built this wheel."""
    layer, x = Layer("poolkit.max([2])"), np.ones(2)
    plan = poolkit._core.Plan(layer.text, "float64", (2,), None)

    def counts_after_calls():
        for _ in range(500):
            layer.__eq__(x)
            layer._add_shortcut(plan, x, x[:1], False)
            poolkit._core.relabel_bfloat16(x)
        return [sys.getrefcount(constant) for constant in (None, False, NotImplemented)]

    before, after = counts_after_calls(), counts_after_calls()
    assert after == pytest.approx(before, abs=100)


@pytest.mark.skipif(IS_FREE_THREADED, reason="needs a GIL")
@pytest.mark.parametrize("call", ["first", "repeated"])
def test_the_gil_is_released(call):
    text, out = "poolkit.lp(5, 1, 2, p=1.5)", np.zeros_like(LARGE)
    poolkit.set_num_threads(1)
    repeated, stop = Layer(text), threading.Event()
    repeated(LARGE, out=out)
    state = {"inside": False}

    def work():
        for _ in range(200):
            layer = repeated if call == "repeated" else Layer(text)
            state["inside"] = True
            layer(LARGE, out=out)
            state["inside"] = False
            if stop.is_set():
                return

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the worker gives up the GIL only by choice
    try:
        worker = threading.Thread(target=work)
        worker.start()
        ran_meanwhile = state["inside"]
        stop.set()
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert ran_meanwhile


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("threads", [None, 2])
def test_fork_after_use(threads):
    poolkit.set_num_threads(threads)
    layer = Layer("poolkit.max(3, 1)")
    expected = layer(LARGE)
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert_array_equal(children.apply_async(layer, [LARGE]).get(timeout=30), expected)
    assert_array_equal(layer(LARGE), expected)


def test_import_after_a_fork_from_a_parent_that_used_openmp():
    script = """
import ctypes, os, signal
runtime = ctypes.CDLL("libgomp.so.1")
runtime.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None), None, 2, 0)
if os.fork() == 0:
    signal.alarm(30)
    import numpy, poolkit
    poolkit.set_num_threads(2)
    print(poolkit.max_pool(numpy.ones((999, 999)), 2).sum(), flush=True)
    os._exit(0)
os.wait()
"""
    assert float(subprocess.check_output([sys.executable, "-c", script])) == 499**2


def test_import_is_light():
    script = (
        "import sys, poolkit; poolkit.max_pool([1, 2], [2]);"
        "print(*{'torch', 'dask', 'ml_dtypes'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_the_extension_hides_the_c_library():
    extension = ctypes.CDLL(poolkit._core.__file__)
    assert hasattr(extension, "PyInit__core")
    assert not hasattr(extension, "poolkit_version")
