import time
from functools import partial

import pytest

from fabc_dask.runtime.bounded import Window


def test_items_are_drawn_only_as_there_is_room(client):
    drawn, window = [], Window(client, per_thread=2, spare=1)
    items = (drawn.append(number) or number for number in range(30))
    results = {}
    for item, future in window.map(partial(client.submit, hex), items):
        assert len(drawn) - len(results) <= window.width == 5
        results[item] = window.result(future)
    assert results == {number: hex(number) for number in range(30)}


def test_waiting_can_be_stopped(client):
    window = Window(client, idle=lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(window.map(partial(client.submit, time.sleep), [1.5]))
