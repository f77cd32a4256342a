"""A real browser, for the pages. It is the system's Chromium, so nothing is downloaded."""

import shutil
from contextlib import contextmanager

QUIET = ("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update")


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def browser_tab(size=(1400, 900), offline=True, **options):
    """A tab that must meet no script error and no dialog. Unless it is `offline`, it is for loopback only."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET)
        viewport = dict(zip(("width", "height"), size, strict=True))
        tab, faults = browser.new_page(offline=offline, viewport=viewport, **options), []
        tab.on("pageerror", lambda error: faults.append(error.message))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield tab
        browser.close()
    assert not faults
