"""Check that a JPEG's coded data fills its picture exactly, as data with a piece missing does not.

libjpeg knows this too, but its Python wrappers pass on only the first warning, or none. The codes are
counted as in ITU-T T.81, annexes F, G and H; no pixel is computed.
"""

import re
from functools import cache, lru_cache
from math import ceil

import numpy as np
import simplejpeg

from fabc_dask.jit import kernel
from fabc_dask.sources.decode.jpeg_segments import (
    HUFFMAN_TABLES,
    LOSSLESS,
    LOST_SECTOR,
    PROGRESSIVE,
    RESTART_INTERVAL,
    SEQUENTIAL,
    START_OF_SCAN,
    segments,
)

_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_NO_HISTORY = np.zeros(0, np.int64)
_STRAY_BYTES = 4  # Some cameras write their last word whole.
_FILLER_BYTES = 32  # So many equal bytes before equal padding were never picture data.


def check_scans(data: bytes) -> None:
    """Raise ValueError if a Huffman-coded scan has too little data, too much, or a code that cannot be."""
    process, frame, interval = 0, b"", 0
    tables: dict[int, np.ndarray] = {}
    nonzero: dict[tuple[int, int], np.ndarray] = {}
    for marker, body, coded in segments(data):
        if marker in (*SEQUENTIAL, PROGRESSIVE, LOSSLESS):
            process, frame = marker, body
        elif marker == HUFFMAN_TABLES:
            tables |= _read_tables(body)
        elif marker == RESTART_INTERVAL:
            interval = int.from_bytes(body)
        elif marker == START_OF_SCAN and process:
            whole = (0, 0 if process == LOSSLESS else 63, 0)
            first, last, precision = body[-3:] if process == PROGRESSIVE else whole
            refines = precision > 15
            count, selectors = _layout(frame, body, 1 if process == LOSSLESS else 8)
            if first and len(selectors) > 1:
                raise ValueError("a scan's header is garbled")
            known = _default_tables() | tables  # A scan may name a table that it does not use.
            pairs = [(each >> 4, 16 + each % 16) for each in selectors]
            codes = np.array([[known.get(key, known[0]) for key in pair] for pair in pairs])
            # A later scan of a progressive file needs to know which coefficients are in use.
            history = (
                nonzero.setdefault((body[1], count), np.zeros(count, np.int64)) if first else _NO_HISTORY
            )
            # Zeros can code a flat area, but not where they stand for one coefficient after another.
            zeros_are_damage = process in SEQUENTIAL and (codes[:, 1, 0] % 256).all()
            starts = range(0, count, interval or count)
            for start, part in zip(starts, _intervals(coded, len(starts)), strict=True):
                stream = np.frombuffer(part + bytes(1024 * len(selectors)), np.uint8)  # room for one unit
                units, band = (start, min(start + starts.step, count)), (first, min(last, 63))
                bits = _bits_used(stream, 8 * len(part), codes, *units, *band, refines, history)
                _check_rest(part, bits)
                if zeros_are_damage and LOST_SECTOR in part[: bits // 8]:
                    raise ValueError("a part of its data is blank")


def _intervals(coded: memoryview, count: int) -> list[bytes]:
    """Return the data between a scan's restart markers, which count from 0 to 7 again and again."""
    pieces = _RESTART.split(coded)
    parts, markers = pieces[::2], pieces[1::2]
    if len(parts) < count or any(marker[0] % 8 != number % 8 for number, marker in enumerate(markers)):
        raise ValueError("a part of the picture is missing")
    for part in parts[count:]:
        _check_rest(part, 0)
    return [part.rstrip(b"\xff").replace(b"\xff\0", b"\xff") for part in parts[:count]]


def _check_rest(part: bytes, bits: int) -> None:
    if bits < 0:
        raise ValueError("its data is garbled, or ends before the picture does")
    used = ceil(bits / 8)
    is_filler = used >= _FILLER_BYTES and len(set(part[used - _FILLER_BYTES :])) == 1
    if len(part) - used > _STRAY_BYTES and (is_filler or len(set(part[used:])) > 1):
        raise ValueError("it holds more data than its picture")


def _layout(frame: bytes, scan: bytes, side: int) -> tuple[int, list[int]]:
    """Return a scan's number of units, and the choice of tables for each block in a unit."""
    height, width = int.from_bytes(frame[1:3]), int.from_bytes(frame[3:5])
    factors = [divmod(both, 16) for both in frame[7::3]]
    across, down = (side * max(each) for each in zip(*factors, strict=True))
    selectors = scan[2:-3:2]
    if len(selectors) == 1:
        columns, rows = factors[frame[6::3].index(scan[1])]
        return ceil(width * columns / across) * ceil(height * rows / down), list(selectors)
    if len(selectors) < len(factors):
        factors = [factors[frame[6::3].index(component)] for component in scan[1:-3:2]]
    blocks = [
        each for each, (columns, rows) in zip(selectors, factors, strict=True) for _ in range(columns * rows)
    ]
    return ceil(width / across) * ceil(height / down), blocks


@lru_cache(maxsize=16)
def _read_tables(body: bytes) -> dict[int, np.ndarray]:
    """For each table, and any next 16 bits: 256 times the length of their first code, plus its symbol."""
    tables = {}
    while len(body) > 16:
        lengths = np.repeat(np.arange(1, 17), list(body[1:17]))
        entries = 256 * lengths + np.frombuffer(body, np.uint8, len(lengths), 17)
        table = np.repeat(entries.astype(np.int16), 1 << (16 - lengths))
        tables[body[0]] = np.pad(table, (0, 2**16 - len(table)))
        body = body[17 + len(lengths) :]
    return tables


@cache
def _default_tables() -> dict[int, np.ndarray]:
    """The standard's tables, which frames from video cameras leave out."""
    sample = segments(simplejpeg.encode_jpeg(np.zeros((8, 8, 3), np.uint8)))
    return _read_tables(b"".join(body for marker, body, _ in sample if marker == HUFFMAN_TABLES))


@kernel
def _peek(stream: np.ndarray, position: int) -> int:
    at = position >> 3
    return (int(stream[at]) << 16 | int(stream[at + 1]) << 8 | int(stream[at + 2])) >> (
        8 - (position & 7)
    ) & 0xFFFF


@kernel
def _bits_used(
    stream: np.ndarray,
    size: int,
    codes: np.ndarray,
    start: int,
    stop: int,
    first: int,
    last: int,
    refines: bool,
    history: np.ndarray,
) -> int:
    """Count the bits that code coefficients `first` to `last` of some units. -1 if there are none such."""
    position, ended = 0, 0  # `ended` counts the coming blocks that have no new coefficients.
    for unit in range(start, stop):
        for block in range(len(codes)):
            if first == 0 and refines:
                position += 1
            elif first == 0:
                length, magnitude = divmod(codes[block, 0, _peek(stream, position)], 256)
                if not length:
                    return -1
                position += length + (magnitude & 15)
            index, nonzero = max(first, 1), history[unit] if first else 0
            while index <= last:
                zeros = magnitude = 0
                if not ended:
                    length, symbol = divmod(codes[block, 1, _peek(stream, position)], 256)
                    if not length:
                        return -1
                    zeros, magnitude = divmod(symbol, 16)
                    position += length + magnitude
                    if not magnitude and zeros < 15:
                        extra = zeros if first else 0
                        ended = (1 << extra) + (_peek(stream, position) >> (16 - extra))
                        position += extra
                while refines and index <= last and (ended or zeros or nonzero >> index & 1):
                    position += nonzero >> index & 1
                    zeros -= 1 - (nonzero >> index & 1)
                    index += 1
                if ended:
                    ended -= 1
                    break
                index += zeros
                if magnitude and index > last:
                    return -1
                nonzero |= min(magnitude, 1) << min(index, 63)
                index += 1
            if first:
                history[unit] = nonzero
        if position > size:
            return -1
    return position
