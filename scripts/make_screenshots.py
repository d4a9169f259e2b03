"""Make docs/images/{page,report}.webp from what the built-in model says of scikit-image's pictures.

    python scripts/make_screenshots.py [--model DIR] [--all FOLDER]

The cat (Stefan van der Walt) and the coffee (Rachel Michetti) are CC0; the rocket (SpaceX) and the astronaut
(NASA) are in the public domain. Needs Chromium, playwright and scikit-image.
"""

import argparse
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import av
from PIL import Image, ImageOps
from playwright.sync_api import Page, expect, sync_playwright
from skimage import data

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SUBJECTS = ("cat", "coffee", "rocket", "astronaut")
SIZE, FPS, SECONDS, ZOOM = (480, 320), 10, 3, 1.25
DIVCAP = [sys.executable, "-m", "divcap"]


def write_clip(path: Path, subjects: tuple[str, ...]) -> Path:
    """A slow zoom on each picture in turn."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", FPS, options={"crf": "20", "preset": "veryfast"})
        stream.width, stream.height = width, height = SIZE
        for subject in subjects:
            picture = ImageOps.fit(Image.fromarray(getattr(data, subject)()), SIZE, centering=(0.5, 0.1))
            for number in range(FPS * SECONDS):
                margin = (1 - ZOOM ** (-number / (FPS * SECONDS))) / 2
                box = (margin * width, margin * height, (1 - margin) * width, (1 - margin) * height)
                file.mux(stream.encode(av.VideoFrame.from_image(picture.resize(SIZE, Image.LANCZOS, box))))
        file.mux(stream.encode())
    return path


def shoot(page: Page, name: str, height: int, extras: Path | None) -> None:
    def save(path: Path, width: int, height: int) -> None:
        page.set_viewport_size({"width": width, "height": height})
        page.evaluate("scrollTo(0, 0)")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.open(io.BytesIO(page.screenshot())).save(path, quality=88)
        print(f"{path}: {path.stat().st_size // 1000} KB")

    save((extras or IMAGES) / f"{name}.{'png' if extras else 'webp'}", 1100, height)
    if extras:
        page.emulate_media(color_scheme="dark")
        save(extras / f"{name}-narrow.png", 375, 1400)
        page.emulate_media(color_scheme="light")


def use_page(page: Page, address: str, film: Path) -> None:
    page.goto(address)
    page.get_by_label("Split into scenes").check()
    page.get_by_label("Choose videos").set_input_files(film)
    expect(page.get_by_role("status")).to_contain_text("Captioned")
    page.locator("#scenes button").first.click()
    page.locator("#concepts button", has_text="look").click()
    expect(page.get_by_role("status")).to_contain_text("Steered")
    page.wait_for_function("() => player.readyState === 4")
    page.wait_for_timeout(1500)  # The player's spinner fades.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="default")
    parser.add_argument("--all", type=Path, help="write here instead, with dark phone-sized views too")
    options = parser.parse_args()
    expect.set_options(timeout=300_000)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch).resolve()
        clips = [write_clip(folder / f"{subject}.mp4", (subject,)) for subject in SUBJECTS]
        results = folder / "results.jsonl"
        subprocess.run([*DIVCAP, "caption", *clips, "--model", options.model, "-o", results], check=True)
        # The scratch folder's name would mean nothing to a reader.
        results.write_text(results.read_text().replace(str(folder), "/videos"))
        subprocess.run([*DIVCAP, "report", results, "--videos", folder], cwd=folder, check=True)

        flags = [
            "--disable-gpu",
            "--disable-quic",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        page.goto((folder / "report.html").as_uri())
        shoot(page, "report", 900, options.all)

        command = [*DIVCAP, "serve", "--port", "0", "--model", options.model]
        environment = os.environ | {"DIVCAP_TOKEN": ""}
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
            try:
                line = next(line for line in server.stderr if line.startswith(("serving on", "error")))
                address = re.search(r"serving on (\S+)", line) or sys.exit(line)
                use_page(page, address[1], write_clip(folder / "four-scenes.mp4", SUBJECTS))
                shoot(page, "page", 780, options.all)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
