"""The parts into which markers divide a JPEG."""

import re
from collections.abc import Iterator

SEQUENTIAL, PROGRESSIVE, LOSSLESS, ARITHMETIC, JPEG_LS = (0xC0, 0xC1), 0xC2, 0xC3, (0xC9, 0xCA), 0xF7
HUFFMAN_TABLES, END, START_OF_SCAN, RESTART_INTERVAL = 0xC4, 0xD9, 0xDA, 0xDD
LOST_SECTOR = bytes(500)

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_MAX_SEGMENTS = 10_000


def segments(data: bytes) -> Iterator[tuple[int, bytes, memoryview]]:
    """Yield each marker before the picture's end, its content, and the bytes up to the next marker.

    After a scan's header those are its coded data, and elsewhere padding.
    """
    match = _MARKER.search(data, 2)
    for _ in range(_MAX_SEGMENTS):
        if not match or match[0][1] == END:
            break
        marker, start = match[0][1], match.end()
        end = start + int.from_bytes(data[start : start + 2])
        match = _MARKER.search(data, end)
        yield marker, data[start + 2 : end], memoryview(data)[end : match.start() if match else None]
    if not match:
        raise ValueError("the file ends before the picture does")
