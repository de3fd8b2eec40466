"""Copies between pageable host memory and the GPU, through pinned buffers.

One core fills pinned memory several times slower than the bus transfers it, so large arrays are
split among a few threads. The user's own array is not pinned, as it may be freed or replaced
without notice.
"""

from __future__ import annotations

import queue
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from . import launcher

# Waking a thread, or handing it the interpreter's lock, takes as long as copying some 100 KiB.
_LEAST_PIECE_BYTES, _PIECE_BYTES = 2 << 20, 4 << 20
_MOST_THREADS = 8

Transfer = tuple[np.ndarray, int]
"""A flat array on the host, and its address on the GPU."""
_Move = Callable[[np.ndarray, np.ndarray, int], None]


class Staging:
    """Synchronous copies, which start after the work that is queued on the default stream."""

    def __init__(self, driver: Any, context: Any) -> None:
        self._driver = driver
        self._context = context
        self._idle_buffers: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
        self._thread_count = min(launcher.own_cores(), _MOST_THREADS)
        self._threads = ThreadPoolExecutor(self._thread_count, "mattypes-copy")

    def upload(self, transfers: Sequence[Transfer]) -> None:
        def send(piece: np.ndarray, pinned: np.ndarray, address: int) -> None:
            pinned[:] = piece
            self._driver.memcpy_htod(address, pinned)

        self._for_each_piece(transfers, send)

    def download(self, transfers: Sequence[Transfer]) -> None:
        def receive(piece: np.ndarray, pinned: np.ndarray, address: int) -> None:
            self._driver.memcpy_dtoh(pinned, address)
            piece[:] = pinned

        self._for_each_piece(transfers, receive)

    def _for_each_piece(self, transfers: Sequence[Transfer], move: _Move) -> None:
        """Call `move` on each piece. The calling thread and the pool share the pieces."""
        size = sum(array.nbytes for array, _ in transfers)
        is_small = len(transfers) == 1 and 0 < size <= _LEAST_PIECE_BYTES
        if is_small and self._context.current() == self._context.handle:
            self._move_at_once(*transfers[0], move)  # A solver waits for each copy of its state.
            return
        step = min(max(-(-size // self._thread_count), _LEAST_PIECE_BYTES), _PIECE_BYTES)
        listed = [
            (array.view(np.uint8)[offset : offset + step], address + offset)
            for array, address in transfers
            for offset in range(0, array.nbytes, step)
        ]
        pieces = iter(listed)  # Threads may share a list's iterator, but not a generator.

        def work() -> None:
            self._context.push()
            try:
                pinned = self._take_buffer()
                try:
                    for piece, address in pieces:
                        move(piece, pinned[: piece.size], address)
                finally:
                    self._idle_buffers.put(pinned)  # PyCUDA cannot free it from every thread.
            finally:
                self._context.pop()

        count = min(self._thread_count, -(-size // step))
        if count <= 1:
            work()
            return
        helpers = [self._threads.submit(work) for _ in range(count - 1)]
        try:
            work()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)  # The arrays may be borrowed: no thread may outlive the call.
        for helper in started:
            helper.result()

    def _move_at_once(self, array: np.ndarray, address: int, move: _Move) -> None:
        pinned = self._take_buffer()
        try:
            move(array.view(np.uint8), pinned[: array.nbytes], address)
        finally:
            self._idle_buffers.put(pinned)

    def _take_buffer(self) -> np.ndarray:
        try:
            return self._idle_buffers.get_nowait()
        except queue.Empty:
            with self._context:  # PyCUDA ties the memory to the last context that it pushed.
                return self._driver.pagelocked_empty(_PIECE_BYTES, np.uint8)
