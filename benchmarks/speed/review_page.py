"""How quickly the page opens 10,000 results, and how smoothly it scrolls, in headless Chromium.

    python -m benchmarks.speed.review_page [--count N]

Each result has five captions, twenty concepts, a picture vector and a video (a link to the sample).
"Open" runs from asking for the page until the grid and the first clip's captions are drawn. Scrolling is 300
frames at 40 px each, as a wheel does, and 300 that cross the whole list, as a dragged scroll bar does.
Last, a word that nearly every clip has is replaced.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.robustness.server_load import served_address
from divcap.export import render
from divcap.results import Caption, CaptionSet, Concept, Picture

SAMPLE = Path(__file__).parents[2] / "samples" / "sample.mp4"
WORDS = "a dog cat runs sleeps in the park kitchen small brown beside window while man watches".split()  # noqa: SIM905
FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
DRAWN = "() => document.querySelector('.cell') && document.querySelector('#captions li') && performance.now()"
SCROLL = """async (step) => {
    const frame = () => new Promise(requestAnimationFrame), gaps = [];
    for (let last = await frame(); gaps.length < 300; ) {
        grid.scrollTop += step ?? grid.scrollHeight / 300;
        const now = await frame();
        gaps.push(now - last);
        last = now;
    }
    return gaps;
}"""


def write_results(folder: Path, count: int) -> Path:
    draw, results = random.Random(0), []
    for number in range(count):
        (video := folder / f"clip{number:05}.mp4").symlink_to(SAMPLE)
        concepts = tuple(Concept(word, round(draw.random(), 4)) for word in draw.choices(WORDS, k=20))
        texts = (" ".join(draw.choices(WORDS, k=12)) for _ in range(5))
        captions = tuple(Caption(text, round(draw.random(), 4), concepts[:3]) for text in texts)
        picture = Picture("encoder", None, "weights", draw.randbytes(1536))
        results.append(
            CaptionSet(video.stem, str(video), "benchmark", captions, concepts, None, 0, 4, picture=picture)
        )
    (file := folder / "results.jsonl").write_bytes(render(results, "jsonl", folder))
    return file


def measure(page: Page, address: str) -> None:
    opens = []
    for _ in range(3):
        page.goto("about:blank")
        page.goto(address, wait_until="commit")
        opens.append(page.wait_for_function(DRAWN).json_value() / 1000)
    print(f"open: first {opens[0]:.2f} s, median of 3 {statistics.median(opens):.2f} s")
    page.keyboard.press("Space")  # Without a GPU, playing the video would be what is measured.
    for name, step in [("wheel", 40), ("scroll bar", None)]:
        gaps = sorted(page.evaluate(SCROLL, step))
        print(f"{name}: median frame {gaps[150]:.0f} ms, 95th percentile {gaps[285]:.0f} ms")
    print(f"cells in the page: {page.locator('.cell').count()}")
    page.keyboard.press("r")
    page.locator("#find").fill("dog")
    page.locator("#replacement").fill("puppy")
    began = time.monotonic()
    page.keyboard.press("Enter")
    page.wait_for_function("() => saved.textContent === 'Saved'", timeout=0)
    print(f"{page.locator('#status').inner_text()} Saved in {time.monotonic() - began:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=10_000)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        results = write_results(Path(folder), parser.parse_args().count)
        command, began = [sys.executable, "-m", "divcap", "serve", results, "--port", "0"], time.monotonic()
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=os.environ | {"DIVCAP_TOKEN": ""}
        ) as server:
            try:
                address = served_address(server)
                print(f"the server starts in {time.monotonic() - began:.2f} s")
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
                measure(browser.new_page(viewport={"width": 1440, "height": 900}), address)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
