"""The application from end to end, in a real browser."""

from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from tests.browser import browser_tab, find_chromium
from tests.review.study import AWKWARD, A, B, C, D

pytestmark = pytest.mark.skipif(not find_chromium(), reason="Chromium is not installed")
LAPTOP, TABLET = (1366, 768), (820, 1180)


@contextmanager
def opened(server, size, **options):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    with browser_tab(size, offline=False, **options) as tab:
        asked = []
        tab.on("request", lambda request: asked.append(request.url))
        tab.goto(server.url + "#sort=source")
        yield tab, expect
    origin = server.url.partition("/?")[0]
    assert all(url.removeprefix("blob:").startswith(origin) for url in asked)


def on_screen(tab, point):
    box = tab.locator("#picture").bounding_box()
    return [
        start + (at + 0.5) * box["width"] / 600 for start, at in zip((box["x"], box["y"]), point, strict=True)
    ]


def drag(tab, *points):
    tab.mouse.move(*on_screen(tab, points[0]))
    tab.mouse.down()
    for point in points[1:]:
        tab.mouse.move(*on_screen(tab, point))
    tab.mouse.up()


@contextmanager
def saved(tab):
    with tab.expect_response("**/correct?*") as response:
        yield
    assert response.value.ok
    tab.wait_for_selector("#viewer[aria-busy=false]")


def test_finding_and_deciding_with_the_keyboard_on_a_laptop(study, server):
    with opened(server, LAPTOP) as (tab, expect):
        expect(tab.locator(".card img")).to_have_count(3)
        expect(tab.locator(".card").last).to_contain_text("not an image")
        expect(tab.locator("#counts [data-column=site] span").first).to_have_text(AWKWARD)
        tab.get_by_role("button", name="Table").press("Enter")
        names = tab.locator("#rows a")
        for _ in range(2):
            tab.get_by_role("button", name="age", exact=True).press("Enter")
        expect(names).to_have_text([C, A, B, D])
        expect(tab.get_by_role("button", name="age", exact=True)).to_be_focused()

        tab.click("#chooser summary")
        tab.check("#chooser [value=eye_side]")
        expect(tab.locator("#rows th").last).to_have_text("eye_side")
        tab.check("#against")
        tab.fill("#search", "clinic A")
        expect(names).to_have_text([A, D])
        density, table = (
            tab.locator(".histogram[data-column=vessel_density]"),
            study.table()["vessel_density"],
        )
        expect(density).to_contain_text(f"median {table[A]:.3f}")
        expect(density).to_contain_text(f"the rest: {table[[B, C]].median():.3f}, n = 2")
        tab.reload()
        expect(names).to_have_text([A, D])
        tab.fill("#search", "")
        tab.locator("#counts [data-column=decision] button").press("Enter")
        expect(tab.locator("#conditions")).to_contain_text("decision = (undecided)")
        expect(names).to_have_count(4)

        tab.locator("#begin").press("Enter")
        for name, keys in (C, ["a"]), (A, ["n", *"a lid", "Enter", "3"]), (B, ["ArrowRight"]):
            expect(tab.locator("#name")).to_have_text(name)
            for key in keys:
                tab.keyboard.press(key)
        expect(tab.locator("#problem")).to_contain_text("This photograph has failed")
        expect(tab.locator("#place")).to_have_text("2 of 2")
        tab.keyboard.press("Escape")
        expect(names).to_have_text([B, D])
        tab.go_back()
        expect(tab.locator("#name")).to_have_text(D)
        tab.go_forward()
        names.first.press("Enter")
        expect(tab.locator("#name")).to_have_text(B)
        tab.keyboard.type("nleft half way")
        with tab.expect_response("**/decide?*", timeout=10_000):
            tab.go_back()
    server.close()
    decided = study.table().loc[[A, B, C], ["decision", "decision_reason", "decision_note"]]
    assert decided.values.tolist() == [
        ["rejected", "artefact", "a lid"],
        ["", "", "left half way"],
        ["accepted", "", ""],
    ]


def test_looking_and_correcting_by_touch_on_a_tablet(study, server, page):
    segments, before = page.get("vessels", source=B)["segments"], page.look(B)
    parents = {each["parent"] for each in segments}
    vein = max(
        (each for i, each in enumerate(segments) if each["type"] == "vein" and i in parents),
        key=lambda each: len(each["line"]),
    )
    others = np.concatenate([each["line"] for each in segments if each is not vein])
    point = max(vein["line"], key=lambda at: np.hypot(*(others - at).T).min())  # Clear of any crossing.
    x, y, diameter = before["disc"]
    with opened(server, TABLET, has_touch=True) as (tab, expect):
        tab.locator(".card").nth(1).tap()
        tab.wait_for_selector("#viewer[aria-busy=false]")
        assert tab.evaluate("document.documentElement.scrollWidth") == TABLET[0]
        for layer in "zones", "edges":
            tab.tap(f"[data-layer={layer}]")
            expect(tab.locator(f"#{layer}")).not_to_have_attribute("d", "")

        fingers, fitted = tab.context.new_cdp_session(tab), tab.locator("#picture").bounding_box()
        for kind, gaps in ("touchStart", [-40, 40]), ("touchMove", [-80, 80]), ("touchEnd", []):
            touches = [{"x": 400 + gap, "y": 400, "id": i} for i, gap in enumerate(gaps)]
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
        assert tab.locator("#picture").bounding_box()["width"] == pytest.approx(2 * fitted["width"])
        tab.tap("#fit")

        def colour():
            """Blue less red, where the vein is."""
            left, top = on_screen(tab, point)
            shot = tab.screenshot(
                clip={"x": left - 1, "y": top - 1, "width": 3, "height": 3}, style="#drawing {display: none}"
            )
            blue, _, red = cv2.imdecode(np.frombuffer(shot, np.uint8), cv2.IMREAD_COLOR).mean(axis=(0, 1))
            return blue - red

        tab.touchscreen.tap(*on_screen(tab, point))
        expect(tab.locator("#vessel dd").first).to_have_text("vein")
        assert colour() > 0
        with saved(tab):
            tab.tap("#swap-branch")
        expect(tab.locator("#vessel dd").first).to_have_text("artery")
        assert colour() < 0
        assert tab.locator("#all-numbers tr:has(del) th", has_text="vein_density").count() == 1
        for button in "#leave-out", "#undo":
            with saved(tab):
                tab.tap(button)
        tab.tap("[data-tool=paint]")
        tab.tap("[data-paint=vein]")
        with saved(tab):
            drag(tab, (280, 330), (320, 330))
        tab.tap("[data-tool=disc]")
        with saved(tab):
            drag(tab, (x - diameter / 2, y), (x - diameter * 0.6, y))
        tab.tap("[data-tool=fovea]")
        with saved(tab):
            tab.touchscreen.tap(*on_screen(tab, (290, 280)))

        page.decide(B, "rejected")  # In another tab.
        tab.tap("#accept")
        expect(tab.locator("#trouble")).to_contain_text("another tab has saved a decision")
        expect(tab.locator("#badges")).to_contain_text("rejected")
    server.close()
    row = study.table().loc[B]
    assert row["corrected"] == "mask; artery_vein; disc; fovea"
    assert row[["fovea_x", "fovea_y", "disc_diameter_px"]].tolist() == pytest.approx(
        [290, 280, 1.2 * diameter], abs=1.5
    )
    colours = study.picture(B, "artery_vein")
    assert (colours[330, 300].tolist(), colours[round(point[1]), round(point[0])].tolist()) == (
        [255, 0, 0],
        [0, 0, 255],
    )
