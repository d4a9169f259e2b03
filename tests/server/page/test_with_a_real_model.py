"""The main flow with the real command and a real model. It takes minutes, so it runs only on request:

DIVCAP_PAGE_MODEL=default pytest tests/server/page/test_with_a_real_model.py
"""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from report.browsing import expect
from server.fakes import texts_in
from server.page.driving import choose_files, click, download, press, rewrite, saved

from divcap.data import read_results

MODEL = os.environ.get("DIVCAP_PAGE_MODEL")
SAMPLE = Path(__file__).parents[3] / "samples" / "sample.mp4"
MODEL_MS = 600_000


@contextmanager
def serving(workspace, port=0):
    """Ends by killing the server."""
    command = [sys.executable, "-m", "divcap", "serve", "--model", MODEL, "--workspace", workspace]
    command += ["--port", str(port)]
    environment = os.environ | {"DIVCAP_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            line = next(line for line in server.stderr if "serving on" in line)
            yield int(re.search(r"127\.0\.0\.1:(\d+)", line)[1])
        finally:
            server.kill()


@pytest.mark.skipif(not MODEL, reason="set DIVCAP_PAGE_MODEL to a model's name, such as default")
def test_upload_steer_correct_kill_split_and_download(page, tmp_path):
    status = page.get_by_role("status")
    captions = page.locator("#captions .text")
    results = tmp_path / "results.jsonl"
    with serving(tmp_path) as port:
        page.goto(f"http://127.0.0.1:{port}")
        choose_files(page, SAMPLE)
        expect(status).to_have_text("Captioned sample.mp4.", timeout=MODEL_MS)
        (line,) = read_results(results)
        expect(captions).to_have_text([caption.text for caption in line.captions])
        assert line.captions
        expect(page.locator("#marks")).to_contain_text(
            "unchecked" if line.min_score is None else "probability"
        )
        page.locator("#name").click()
        for topic, outcome in [("guitar", "Not steered"), ("flower", "Steered to: flower")]:
            rewrite(page, topic, "s")
            expect(status).to_contain_text(outcome, timeout=MODEL_MS)
        assert all("flower" in text for text in captions.all_inner_texts())
        press(page, "u")
    rewrite(page, "A bee feeds.", "n")
    press(page, "t a")
    with serving(tmp_path, port):
        saved(page)
        assert texts_in(results) == [["A bee feeds.", *(caption.text for caption in line.captions)]]
        assert download(page, "musubi").path().read_text() == "A bee feeds.\n"
        click(page, "Split into scenes")
        expect(status).to_contain_text("Split sample.mp4 into", timeout=MODEL_MS)
        expect(page.locator("#set-aside")).to_contain_text("A bee feeds.")
