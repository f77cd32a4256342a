"""What the page can ask for. A photograph is only ever asked for by its row's name, never by a path."""

from collections.abc import Callable
from threading import Thread
from typing import Any

from pydantic import BaseModel, ValidationError

from fabc_dask.errors import FabcError, describe_invalid
from fabc_dask.report.overlay import COLOURS
from fabc_dask.report.pages import render_in_parts
from fabc_dask.report.review_table import BINS
from fabc_dask.review import layers, overview
from fabc_dask.review.columns import RELATIONS
from fabc_dask.review.desk import Desk, Recent, Sheet
from fabc_dask.review.edits import LONGEST_NOTE, Correct, Decide, Find, Look, Save
from fabc_dask.review.publisher import Publisher
from fabc_dask.review.results import OpenResults, Watched
from fabc_dask.review.server import ConflictError, Content
from fabc_dask.runtime.batch.tables import why_outdated
from fabc_dask.runtime.corrections import restore_edited
from fabc_dask.sources.listing.manifest import SUBJECT_COLUMNS, column_key
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Row
from fabc_dask.store.reviews import Correction, Decision, Review
from fabc_dask.store.state import Status

REASONS = ("blurred", "badly lit", "artefact", "wrong field", "bad mask", "other")
# The page marks a row by these, whatever the table calls them.
MARKS = ("status", "error", "quality", "decision", "corrected", "set_aside", "duplicate_of", "reviewed_at")
SAVE_ATTEMPTS, THUMBNAILS_KEPT = 5, 500

Answer = dict[str, Any]


class Application:
    def __init__(self, folder: Folder) -> None:
        self._watched, self._desk, self._publisher = Watched(folder), Desk(), Publisher(folder)
        self._prepared: object = None
        self._thumbnails = Recent[Content](THUMBNAILS_KEPT)
        self._routes: dict[tuple[str, str], tuple[type[BaseModel], Callable[[Any], Content | Answer]]] = {
            ("GET", "find"): (Find, self._find),
            ("GET", "place"): (Look, self._place),
            ("GET", "photograph"): (Look, self._photograph),
            ("GET", "thumbnail"): (Look, self._thumbnail),
            ("GET", "picture"): (Look, lambda look: layers.picture(self._desk.case(*self._row(look)).retina)),
            ("GET", "layer"): (Look, self._layer),
            ("GET", "vessels"): (Look, self._vessels),
            ("POST", "decide"): (Decide, self._decide),
            ("POST", "correct"): (Correct, self._correct),
        }
        results, _ = self._now()
        first = ["source", *overview.present(results, MARKS), *overview.first_shown(results)]
        Thread(target=results.finder.load, args=[first]).start()  # While the browser loads the page.
        if not results.reviews.are_published:  # An earlier review was killed.
            self._publisher.soon(results.finder.total)

    def page(self, nonce: str) -> str:
        values = {"reasons": REASONS, "relations": RELATIONS, "longest_note": LONGEST_NOTE, "bins": BINS}
        table = overview.describe(self._now()[0])
        return "".join(
            render_in_parts(
                "application.html", __package__, nonce=nonce, table=table, colours=COLOURS, **values
            )
        )

    def answer(self, method: str, route: str, question: bytes) -> Content | Answer | None:
        if (method, route) not in self._routes:
            return None
        model, respond = self._routes[method, route]
        try:
            asked = model.model_validate_json(question)
        except ValidationError as error:
            raise FabcError(describe_invalid(error)[:300]) from None
        return respond(asked)

    def close(self) -> None:
        self._publisher.close()

    def _now(self) -> tuple[OpenResults, str]:
        """The results, and what the page should say about them."""
        with self._watched.lock:
            results, job = self._watched.now()
        return results, _why_held(job) if job else self._publisher.trouble

    def _find(self, find: Find) -> Answer:
        (results, notice), query = self._now(), find.query
        finder = results.finder
        marked = {name: own for name in MARKS if (own := results.own(name)) in results.own_columns}
        finder.load(["source", *marked.values(), *find.columns])
        chosen, positions = finder.select(query), finder.page(query, find.start, find.count)
        marks = {name: finder[own].cells(positions) for name, own in marked.items()}
        columns = [finder[name].cells(positions) for name in find.columns]
        rows = [
            {
                "source": source,
                "cells": [each[i] for each in columns],
                "marks": {name: marks[name][i] for name in marks},
            }
            for i, source in enumerate(finder["source"].cells(positions))
        ]
        counted = dict.fromkeys([*overview.present(results, overview.COUNTED), *find.columns])
        spreads = finder.spreads(
            [name for name in counted if column_key(name) not in SUBJECT_COLUMNS], chosen
        )
        if self._prepared is not finder:
            self._prepared = finder
            Thread(target=finder.prepare).start()
        return {
            "total": finder.total,
            "matching": int(chosen.sum()),
            "rows": rows,
            "spreads": spreads,
            "opened": results.opened,
            "notice": notice,
        }

    def _place(self, look: Look) -> Answer:
        finder = self._now()[0].finder
        return finder.around(look.query, finder.position(look.source))

    def _photograph(self, look: Look) -> Answer:
        results, notice = self._now()
        row = results.row(look.source)
        answer = {**self._state(results, row), "around": self._place(look), "notice": notice}
        try:
            return answer | layers.landmarks(self._desk.sheet(results, row))
        except FabcError as error:
            return answer | {"problem": str(error)}

    def _state(self, results: OpenResults, row: Row) -> Answer:
        cells = results.cells(row)
        now = {name: cell for name, cell, _ in cells}
        marks = {
            name: now.get(results.own(name), "")
            for name in (*MARKS, "digest", "decision_reason", "decision_note")
        }
        state = {
            "source": row["name"],
            "cells": cells,
            "marks": marks,
            "locked": why_outdated(results.folder, results.layout),
        }
        if row["status"] != "ok":
            return state
        review = results.reviews.of(row)
        return state | {"revisions": _revisions(review), "can_undo": "undo" in review.correction}

    def _row(self, look: Look) -> tuple[OpenResults, Row]:
        results, _ = self._now()
        return results, results.row(look.source)

    def _sheet(self, look: Look) -> Sheet:
        return self._desk.sheet(*self._row(look))

    def _thumbnail(self, look: Look) -> Content:
        results, row = self._row(look)
        version, review = self._desk.version(results, row), results.reviews.of(row)

        def draw() -> Content:
            case = self._desk.open(results, row, drawn=look.drawn)
            return layers.thumbnail(
                case.retina, case.drawing(review, review.correction).marks if look.drawn else None
            )

        return self._thumbnails.get((version, look.drawn and (review.revision("correction"),)), draw)

    def _layer(self, look: Look) -> Content:
        return layers.vessel_layer(self._sheet(look), look.layers)

    def _vessels(self, look: Look) -> Answer:
        sheet = self._sheet(look)
        return {"revision": sheet.revision, "segments": layers.segments(sheet)}

    def _decide(self, asked: Decide) -> Answer:
        decision = Decision(decision=asked.decision, reason=asked.reason, note=asked.note)
        with self._watched.lock:
            return self._state(*self._save(asked, "decision", decision))

    def _correct(self, asked: Correct) -> Answer:
        with self._watched.lock:
            results, row, review = self._to_save(asked, "correction")
        if why := why_outdated(results.folder, results.layout):
            raise ConflictError(why)
        correction, sheet = self._desk.correct(results, row, review, asked.edit)
        restored = restore_edited(sheet.case, review, correction)
        with self._watched.lock:
            results, row = self._save(asked, "correction", correction)
            sheet.revision, state = results.reviews.of(row).revision("correction"), self._state(results, row)
            self._desk.sheet(results, row, sheet)
            for key, data in restored.items():
                results.reviews.folder.write(key, data)
        return state | layers.landmarks(sheet) | {"segments": layers.segments(sheet)}

    def _to_save(self, asked: Save, kind: str) -> tuple[OpenResults, Row, Review]:
        results, job = self._watched.now()
        if job:
            raise ConflictError(_why_held(job))
        row = results.row(asked.source)
        if row["status"] != "ok" or row["values"]["digest"] != asked.digest:
            raise ConflictError("its row has failed, or is of another photograph now")
        review = results.reviews.of(row)
        if review.revision(kind) != asked.revisions.get(kind):
            raise ConflictError(f"another tab has saved a {kind} meanwhile, which is now shown")
        return results, row, review

    def _save(self, asked: Save, kind: str, what: Decision | Correction) -> tuple[OpenResults, Row]:
        for attempts_left in reversed(range(SAVE_ATTEMPTS)):
            results, row, review = self._to_save(asked, kind)
            try:
                results.reviews.add(review, what)
                break
            except FabcError:
                if not (attempts_left and results.reviews.is_outdated):  # Else another writer came first.
                    raise
        results.show_reviews_of([row])
        self._publisher.soon(results.finder.total)
        return results, row


def _revisions(review: Review) -> dict[str, int | None]:
    return {kind: review.revision(kind) for kind in ("decision", "correction")}


def _why_held(job: Status) -> str:
    return (
        f"`fabc {job.command}` is working on this folder (process {job.pid} on {job.host}). "
        "You can look, but nothing can be saved until it has finished."
    )
