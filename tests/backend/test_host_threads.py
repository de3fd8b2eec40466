"""Work that threads share ends with its call, and gives what one thread would."""

import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mattypes.backend import launcher, threads


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(threads, "PIECE_SIZE", 7)
    monkeypatch.setattr(launcher, "own_cores", lambda: 3)


@pytest.mark.parametrize("size", [0, 7, 8, 100])
def test_a_copy_is_equal_until_any_element_changes(size):
    array = np.arange(2 * size)[::2]
    copy = threads.copy(array, np.int32)
    assert (copy.dtype, np.shares_memory(copy, array)) == (np.int32, False)
    assert_array_equal(copy, array)
    assert threads.same_bits(copy, threads.copy(copy))
    for place in range(size):
        assert not threads.same_bits(copy, copy + (np.arange(size) == place))


def test_ctrl_c_waits_for_a_helper_however_often_it_comes():
    has_started, ended = threading.Event(), []

    def work(pieces):
        for piece in pieces:
            has_started.set()
            assert is_stopping.wait(30)
            for _ in range(2):
                time.sleep(0.05)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.05)
            ended.append(piece)

    def meanwhile(finish):
        assert has_started.wait(30)
        is_stopping.set()
        raise KeyboardInterrupt

    is_stopping, handler = (
        threading.Event(),
        signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    try:
        with pytest.raises(KeyboardInterrupt):
            threads.share(work, [0, 1, 2], 2, meanwhile)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert ended == [0]


def test_a_failure_that_the_caller_ignores_is_raised_again():
    def work(pieces):
        raise OSError("lost")

    def meanwhile(finish):
        with pytest.raises(OSError, match="lost"):
            finish()

    with pytest.raises(OSError, match="lost"):
        threads.share(work, [0, 1], 2, meanwhile)


def test_the_caller_works_alone_if_no_thread_can_start(monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("cannot schedule new futures after interpreter shutdown")

    monkeypatch.setattr(threads.ThreadPoolExecutor, "submit", refuse)
    assert_array_equal(threads.copy(np.arange(100)), np.arange(100))
