import os
import re
import socket
import subprocess
import sys

import pytest
from server.serving import begin_upload, upload, wait_until

pytest.importorskip("fastapi", reason="the server extra is not installed")


@pytest.mark.parametrize(
    ("host", "token", "message"),
    [("0.0.0.0", "", "needs a token"), ("", "", "needs a token"), ("127.0.0.1", "short", "too short")],
)
def test_it_never_listens_openly_without_a_good_token(divcap, monkeypatch, host, token, message):
    monkeypatch.setattr("divcap.server.running.listen", lambda *_: pytest.fail("it listened"))
    monkeypatch.setenv("DIVCAP_TOKEN", token)
    run = divcap("serve", "--host", host)
    assert run.status == 2 and message in run.err


def test_a_port_in_use_is_named(divcap):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = divcap("serve", "--port", taken.getsockname()[1])
    assert run.status == 1 and "try another --port" in run.err


def test_it_serves_on_loopback_and_leaves_no_file_when_stopped_mid_upload(tiny_model, dog, uploads):
    import httpx

    command = [sys.executable, "-m", "divcap", "serve", "--port", "0", "--model", tiny_model]
    command += ["--workspace", dog.parent / "kept"]
    environment = os.environ | {"TMPDIR": str(uploads), "DIVCAP_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            line = next(line for line in server.stderr if "serving on" in line)
            address = re.search(r"http://127\.0\.0\.1:\d+", line)[0]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                assert "dog" in upload(client, dog).json()["results"][0]["captions"][0]["text"]
                with begin_upload(client):
                    wait_until(lambda: client.get("/health").json()["queued"])
                    server.terminate()
                    assert "Traceback" not in server.communicate(timeout=120)[1]
        finally:
            server.kill()
    assert not list(uploads.glob("divcap-*"))
