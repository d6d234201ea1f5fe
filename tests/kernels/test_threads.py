import multiprocessing
import threading
import time

import numpy as np
import pytest

import unstill
from unstill.kernels.threads import parallel_for


def count_visits(total):
    visits, workers = np.zeros(total, int), set()

    def visit(start, stop):
        visits[start:stop] += 1
        workers.add(threading.get_ident())
        time.sleep(0.01)

    parallel_for(visit, total=total)
    return visits, len(workers)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("total", [0, 1, 7, 1000])
def test_parts_cover_the_range_once(threads, total):
    unstill.set_threads(threads)
    visits, workers = count_visits(total)
    assert (visits == 1).all() and workers <= threads


def test_an_error_in_any_part_reaches_the_caller():
    def fail_late(start, stop):
        if stop == 100:
            raise KeyError("part")

    unstill.set_threads(3)
    with pytest.raises(KeyError):
        parallel_for(fail_late, total=100)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_creates_a_new_pool():
    unstill.set_threads(2)
    count_visits(100)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        visits, workers = pool.apply_async(count_visits, [100]).get(60)
    assert (visits == 1).all() and workers == 2


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", 10**6])
def test_invalid_thread_count_is_rejected(count):
    with pytest.raises(unstill.UsageError, match="threads"):
        unstill.set_threads(count)
