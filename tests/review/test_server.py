"""Who is answered, what is shown, and when a save is refused."""

import socket

import cv2
import pytest

from fabc_dask import FabcError, remove, review_results
from fabc_dask.review import publisher
from fabc_dask.store.folder import Folder
from fabc_dask.store.lease import WRITING, hold
from tests.loopback import wait_until
from tests.review.killing import lost_edits
from tests.review.study import AWKWARD, ERASE, A, B, C, D, Page, RefusedError, cells


def test_only_its_own_page_with_the_token_is_answered(server, page):
    token, port = page.address.query, page.address.port
    assert server.url.startswith("http://127.0.0.1:")
    assert AWKWARD not in page.send("GET", f"/?{token}", headers={"Host": "localhost:8000"})
    for method, target, headers in [
        ("GET", "/", {}),
        ("GET", "/?token=%FF", {}),
        ("GET", f"/find?{token}x", {}),
        ("POST", "/decide", {}),
        ("GET", f"/?{token}", {"Host": f"example.invalid:{port}"}),
        ("POST", f"/decide?{token}", {"Origin": "http://example.invalid"}),
        ("GET", f"/find?{token}", {"Origin": f"http://127.0.0.1:{port + 1}"}),
    ]:
        with pytest.raises(RefusedError, match="403"):
            page.send(method, target, headers=headers)
    with pytest.raises(RefusedError, match="404"):
        page.send("GET", f"/results.csv?{token}")
    with pytest.raises(RefusedError, match="has no row"):
        page.get("picture", source="archive/../archive/a.png")


def test_a_wrong_folder_or_a_taken_port_is_refused_at_once(study):
    with pytest.raises(FabcError, match="is not the output of `fabc segment`"):
        review_results(study.archive)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(FabcError, match="Choose another"):
        review_results(study.out, port=taken.getsockname()[1])


def test_only_the_retina_is_sent(study, page):
    assert cv2.imread(study.archive / "a.png")[:30, :60].max() == 255
    picture = page.get("picture", source=A)
    assert (picture.shape, picture[:30, :60].max()) == ((600, 600, 3), 0)
    assert page.get("thumbnail", source=A, drawn=True)[:15, :30].max() < 5


def test_it_says_when_a_photograph_is_gone_has_changed_or_has_failed(study, page):
    assert [page.look(source)["problem"] for source in (A, B)] == ["", ""]
    (study.archive / "a.png").unlink()
    cv2.imwrite(study.archive / "b.png", cv2.imread(study.archive / "c.png"))
    for source, problem in {A: "is gone", B: "has changed", D: "has failed: not an image"}.items():
        assert problem in page.look(source)["problem"]
        with pytest.raises(RefusedError, match=problem):
            page.get("picture", source=source)
    assert page.decide(A, "rejected")["marks"]["decision"] == "rejected"


def test_while_a_job_holds_the_folder_it_can_be_read_and_says_why_it_cannot_save(study, page):
    with hold(Folder.at(study.out), WRITING, "segment"):
        seen = page.look(A)
        assert "`fabc segment` is working on this folder" in seen["notice"]
        with pytest.raises(RefusedError, match=r"409.*nothing can be saved"):
            page.decide(seen, "accepted")
    page.decide(seen, "accepted")
    seen = page.look(B)
    remove(study.out, B)
    with pytest.raises(RefusedError, match="has no row"):
        page.decide(seen, "accepted")
    assert [row["marks"]["decision"] for row in page.get("find")["rows"]] == ["accepted", "", ""]


def test_a_folder_without_tables_opens_from_its_records(study):
    (study.out / "results.parquet").unlink()
    with review_results(study.out, wait=False) as server:
        Page(server.url).decide(C, "accepted")
    assert study.table().at[C, "decision"] == "accepted"


def test_a_second_tab_or_server_overwrites_nothing_that_it_has_not_seen(study, page):
    with review_results(study.out, wait=False) as second:
        other, seen = Page(second.url), page.look(A)
        other.correct(A, **ERASE)
        page.decide(seen, "accepted")  # A decision and a correction do not collide.
        with pytest.raises(RefusedError, match="another tab has saved a decision"):
            other.decide(seen, "rejected")
        with pytest.raises(RefusedError, match="another tab has saved a correction"):
            page.correct(seen, action="fovea", fovea=[300, 300])
        assert page.look(A)["marks"] == other.look(A)["marks"]
    assert study.table().loc[A, ["decision", "corrected"]].tolist() == ["accepted", "mask"]


def test_the_tables_follow_after_a_pause(study, page, monkeypatch):
    monkeypatch.setattr(publisher, "SHORTEST_PAUSE", 0)
    for note in "abc":
        page.decide(A, "accepted", note=note)
    wait_until(lambda: study.table().at[A, "decision_note"] == "c")


def test_undo_goes_back_a_step_at_a_time_to_the_automatic_numbers(page):
    states = [page.look(A)]
    x, y, diameter = states[0]["disc"]
    for edit in ERASE, {"action": "disc", "disc": [x + 20, y, diameter]}, {"action": "fovea", "fovea": None}:
        states.append(page.correct(states[-1], **edit))
    assert (states[-1]["marks"]["corrected"], cells(states[-1])["fovea_x"]) == ("mask; disc; fovea", None)
    assert cells(states[-1])["disc_x"] == pytest.approx(x + 20, abs=0.01)
    seen = page.correct(states[-1], action="automatic")
    assert cells(seen) == cells(states[0])
    for earlier in reversed(states):
        seen = page.correct(seen, action="undo")
        assert cells(seen) | {"reviewed_at": ""} == cells(earlier) | {"reviewed_at": ""}
    assert not seen["can_undo"]


def test_an_impossible_correction_is_refused(study, page):
    for edit, why in [
        ({"action": "fovea", "fovea": [5, 5]}, "outside the field of view"),
        ({"action": "disc", "disc": [300, 300, 0]}, "a disc of 0 px cannot be"),
        (ERASE | {"points": [[float("nan"), 1]]}, "points"),
        ({"action": "segments", "segments": [10**6], "revision": None, "mark": "vein"}, "no segment"),
        ({"action": "undo"}, "nothing to undo"),
    ]:
        with pytest.raises(RefusedError, match=f"400.*{why}"):
            page.correct(A, **edit)
    assert not (study.out / "fabc-job/reviews").exists()


def test_a_killed_server_loses_no_confirmed_edit(study):
    confirmed, lost = lost_edits(study.out, [A, B], kills=1, longest=0.5)
    assert confirmed > 0
    assert lost == 0


def test_measuring_the_stored_result_again_gives_its_numbers(page):
    before = cells(page.look(A))
    after = cells(page.correct(A, action="fovea", fovea=[before["fovea_x"] + 0.01, before["fovea_y"]]))
    assert after["corrected"] == "fovea"
    same = [name for name in before if isinstance(before[name], float)]
    assert [after[name] for name in same] == pytest.approx([before[name] for name in same], rel=2e-3)
