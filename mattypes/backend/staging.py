"""Copies between pageable host memory and the GPU, through pinned buffers.

One core copies into pinned memory several times slower than the bus empties it, so a large array
is cut into pieces for a few threads. Pinning the user's own array instead would be wrong as soon as
it was freed or swapped behind our back.
"""

from __future__ import annotations

import queue
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from . import launcher

_LEAST_PIECE_BYTES, _PIECE_BYTES = 1 << 20, 4 << 20
_MOST_THREADS = 8


class Staging:
    """Every copy has ended when its call returns, and follows the default stream's work."""

    def __init__(self, driver: Any, context: Any) -> None:
        self._driver = driver
        self._context = context
        self._idle_buffers: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
        self._thread_count = min(launcher.own_cores(), _MOST_THREADS)
        self._threads = ThreadPoolExecutor(self._thread_count, "mattypes-copy")

    def upload(self, array: np.ndarray, address: int) -> None:
        def send(piece: np.ndarray, pinned: np.ndarray, offset: int) -> None:
            pinned[:] = piece
            self._driver.memcpy_htod(address + offset, pinned)

        self._for_each_piece(array, send)

    def download(self, address: int, array: np.ndarray) -> None:
        def receive(piece: np.ndarray, pinned: np.ndarray, offset: int) -> None:
            self._driver.memcpy_dtoh(pinned, address + offset)
            piece[:] = pinned

        self._for_each_piece(array, receive)

    def _for_each_piece(
        self, array: np.ndarray, move: Callable[[np.ndarray, np.ndarray, int], None]
    ) -> None:
        content = array.view(np.uint8)
        step = min(max(-(-content.size // self._thread_count), _LEAST_PIECE_BYTES), _PIECE_BYTES)
        offsets = range(0, content.size, step)

        def work(share: range) -> None:
            self._context.push()
            try:
                pinned = self._take_buffer()
                for offset in share:
                    piece = content[offset : offset + step]
                    move(piece, pinned[: piece.size], offset)
                self._idle_buffers.put(pinned)
            finally:
                self._context.pop()

        count = min(self._thread_count, len(offsets))
        if count <= 1:
            work(offsets)
            return
        shares = [self._threads.submit(work, offsets[first::count]) for first in range(count)]
        try:
            for share in shares:
                share.result()
        finally:
            wait(shares)  # The array may be borrowed: no thread may outlive the call.

    def _take_buffer(self) -> np.ndarray:
        try:
            return self._idle_buffers.get_nowait()
        except queue.Empty:
            return self._driver.pagelocked_empty(_PIECE_BYTES, np.uint8)
