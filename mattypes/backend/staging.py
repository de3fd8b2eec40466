"""Copies between pageable host memory and the GPU, through pinned buffers.

One core fills pinned memory several times slower than the bus transfers it, so large arrays are
split among a few threads. The user's own array is not pinned, as it may be freed or replaced
without notice.
"""

from __future__ import annotations

import functools
import itertools
import queue
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import libcuda, threads
from .streams import LEGACY

# Waking a thread, or handing it the interpreter's lock, takes as long as copying some 100 KiB.
_LEAST_PIECE_BYTES, _PIECE_BYTES = 2 << 20, 4 << 20
_BUFFERS_PER_THREAD = 2  # One is filled while the other travels.

Transfer = tuple[np.ndarray, int]
"""A flat array on the host, and its address on the GPU."""
_Move = Callable[[np.ndarray, np.ndarray, int], None]


class Staging:
    """Copies that start after the work queued on the default stream, and end in the call."""

    def __init__(self, driver: Any, context: Any) -> None:
        self._driver = driver
        self._context = context
        self._idle_buffers: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
        self._idle_events: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._thread_count = threads.count()

    def upload(self, transfers: Sequence[Transfer]) -> None:
        def send(piece: np.ndarray, pinned: np.ndarray, address: int) -> None:
            pinned[:] = piece
            self._driver.memcpy_htod(address, pinned)

        self._for_each_piece(transfers, send)

    def upload_during(self, transfer: Transfer, meanwhile: Callable[[threads.Wait], None]) -> None:
        """Upload beside `meanwhile`, which gets a function that waits for the last byte.

        This needs the context to be current.
        """
        cu, stream = libcuda.load(), self._stream
        cu.cuStreamSynchronize(LEGACY)  # Queued kernels may still use a block that a pool gave out.

        def work(pieces: Iterator[Transfer]) -> None:
            with self._context:
                buffers = [
                    (self._take_buffer(), self._take_event()) for _ in range(_BUFFERS_PER_THREAD)
                ]
                try:
                    for (piece, address), (pinned, sent) in zip(pieces, itertools.cycle(buffers)):
                        cu.cuEventSynchronize(sent)
                        pinned[: piece.size] = piece
                        cu.cuMemcpyAsync(address, pinned.ctypes.data, piece.size, stream)
                        cu.cuEventRecord(sent, stream)
                finally:
                    cu.cuStreamSynchronize(stream)
                    for pinned, sent in buffers:
                        self._idle_buffers.put(pinned)
                        self._idle_events.put(sent)

        threads.share(work, _pieces([transfer], _PIECE_BYTES), self._thread_count, meanwhile)

    @functools.cached_property
    def _stream(self) -> int:
        """Its copies neither wait for the default stream's kernels nor hold them up."""
        return libcuda.output(
            libcuda.load().cuStreamCreateWithPriority, libcuda.STREAM_NON_BLOCKING, 0
        )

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

        def work(pieces: Iterator[Transfer]) -> None:
            with self._context:
                pinned = self._take_buffer()
                try:
                    for piece, address in pieces:
                        move(piece, pinned[: piece.size], address)
                finally:
                    self._idle_buffers.put(pinned)  # PyCUDA cannot free it from every thread.

        threads.share(work, _pieces(transfers, step), min(self._thread_count, -(-size // step)))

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

    def _take_event(self) -> int:
        try:
            return self._idle_events.get_nowait()
        except queue.Empty:
            return libcuda.output(libcuda.load().cuEventCreate, libcuda.EVENT_DISABLE_TIMING)


def _pieces(transfers: Sequence[Transfer], step: int) -> list[Transfer]:
    return [
        (array.view(np.uint8)[offset : offset + step], address + offset)
        for array, address in transfers
        for offset in range(0, array.nbytes, step)
    ]
