"""The main flow in Firefox, over WebDriver BiDi. Playwright needs commands that Firefox ESR lacks."""

import json
import re
import shutil
import subprocess
from itertools import count

import pytest
from server.fakes import sentences, texts_in, write_batch
from server.serving import wait_until

TAB, ENTER, DOWN = "\ue004", "\ue007", "\ue015"


class Firefox:
    def __init__(self, socket):
        self._socket = socket
        self._numbers = count()
        self.call("session.new", capabilities={})
        self._tab = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv(120))).get("id") != number:
            pass
        assert answer["type"] == "success", answer
        return answer["result"]

    def visit(self, address):
        self.call("browsingContext.navigate", context=self._tab, url=address, wait="complete")

    def wait_for(self, script):
        ask = {"expression": f"Boolean({script})", "target": {"context": self._tab}, "awaitPromise": False}
        wait_until(lambda: self.call("script.evaluate", **ask).get("result", {}).get("value"))

    def type(self, text):
        strokes = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self.call(
            "input.performActions",
            context=self._tab,
            actions=[{"type": "key", "id": "k", "actions": strokes}],
        )


@pytest.fixture
def firefox(tmp_path):
    if (program := shutil.which("firefox-esr")) is None:
        pytest.skip("no Firefox: on Debian, `apt-get install firefox-esr`")
    connect = pytest.importorskip("websockets.sync.client").connect
    (profile := tmp_path / "profile").mkdir()
    preferences = {
        "network.dns.disabled": True,
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
    }
    (profile / "user.js").write_text(
        "".join(f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in preferences.items())
    )
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        try:
            line = next(line for line in process.stderr if "BiDi listening" in line)
            with connect(re.search(r"ws://127\.0\.0\.1:\d+", line)[0] + "/session", proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.kill()


def test_watch_correct_replace_reload_undo_and_download(open_review, firefox, tmp_path):
    results, red = write_batch(tmp_path, 3), sentences("red")
    address = open_review(results).address
    firefox.visit(address)
    firefox.wait_for("player.videoWidth > 0 && document.querySelector('.cell img')")
    firefox.type(f"{DOWN}e Yes.{ENTER}a3txan!{ENTER}xuaua")
    expected = [[red[0], f"{red[1]} Yes.", *red[2:]], [*red[:2], *red[3:]], [*red, "!"]]
    firefox.type(f"rwall{TAB}door{ENTER}")
    firefox.wait_for("saved.textContent === 'Saved'")
    assert texts_in(results) == [[text.replace("wall", "door") for text in texts] for texts in expected]
    firefox.visit(address)
    firefox.wait_for("tally.textContent === '3 of 3 reviewed'")
    firefox.type(f"ud{TAB * 3}{ENTER}")
    wait_until(lambda: (file := tmp_path / "captions.jsonl").exists() and file.read_text().count("\n") == 3)
    assert texts_in(tmp_path / "captions.jsonl") == expected
