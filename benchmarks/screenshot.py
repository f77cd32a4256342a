"""Take the README's picture of `fabc review`: `python -m benchmarks.screenshot docs/review.jpg`."""

import sys
import tempfile
from pathlib import Path

from PIL import Image
from skimage.data import retina

import fabc_dask
from tests.browser import browser_tab

SIZE = 1200, 720


def main(path: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Image.fromarray(retina()).save(photograph := Path(scratch, "demo.png"))
        fabc_dask.segment_files(photograph, out := Path(scratch, "results"), workers=1)
        with fabc_dask.review_results(out, wait=False) as server, browser_tab(SIZE, offline=False) as tab:
            tab.goto(f"{server.url}#photograph=demo.png")
            tab.wait_for_selector("#viewer[aria-busy=false]")
            tab.click("[data-layer=zones]")
            tab.evaluate("""async () => {
              await fetchVessels();
              const sizes = shown.segments.map(({zone_b, width, line}) => zone_b * width * line.length);
              choose(sizes.indexOf(Math.max(...sizes)));
            }""")
            tab.screenshot(path=path, quality=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
