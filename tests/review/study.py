"""A small study, and a stand-in for the application's page."""

import json
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import cv2
import numpy as np
import pandas as pd

from fabc_dask import segment_files
from tests.runtime.batch.fakes import without_children

A, B, C, D = (f"archive/{name}.png" for name in "abcd")
AWKWARD = "</script><img src=x onerror=alert(1)>"
ERASE = {"action": "stroke", "points": [[200, 150], [400, 150]], "width": 90, "mark": "erased"}


@dataclass
class Study:
    root: Path

    @property
    def archive(self):
        return self.root / "archive"

    @property
    def out(self):
        return self.root / "results"

    def segment(self, inputs=None, **options):
        with without_children():
            segment_files(inputs, self.out, **options)
        return self.table()

    def table(self):
        return pd.read_parquet(self.out / "results.parquet").set_index("source")

    def picture(self, source, column):
        return cv2.imread(self.out / self.table().at[source, column])


class RefusedError(Exception):
    """Its arguments are the status and the reason."""


class Page:
    def __init__(self, url):
        self.address = urlsplit(url)

    def send(self, method, target, body=None, headers=()):
        connection = HTTPConnection(self.address.netloc, timeout=60)
        try:
            connection.request(method, target, body, dict(headers))
            response = connection.getresponse()
            data, kind = response.read(), response.headers.get("Content-Type", "")
        finally:
            connection.close()
        if response.status != 200:
            raise RefusedError(response.status, data.decode())
        if kind.startswith("image"):
            return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        return json.loads(data) if kind == "application/json" else data.decode()

    def get(self, route, **question):
        return self.send("GET", f"/{route}?{self.address.query}&{urlencode({'q': json.dumps(question)})}")

    def look(self, source):
        return self.get("photograph", source=source)

    def save(self, route, seen, **change):
        """`seen` is a row's name, or what was last seen of it."""
        seen = self.look(seen) if isinstance(seen, str) else seen
        about = {"source": seen["source"], "digest": seen["marks"]["digest"], "revisions": seen["revisions"]}
        return self.send("POST", f"/{route}?{self.address.query}", json.dumps(about | change))

    def decide(self, seen, decision, **words):
        return self.save("decide", seen, decision=decision, **words)

    def correct(self, seen, **edit):
        return self.save("correct", seen, edit=edit)


def cells(seen):
    return {name: cell for name, cell, _ in seen["cells"]}
