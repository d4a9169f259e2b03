"""A server on loopback, in a thread of the test, that can be slowed, stopped and started again."""

import asyncio
import socket
import threading
import time

import pytest

TOKEN = "0123456789abcdef"
FORM_HEAD = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.mp4"\r\n\r\n'
FORM_TYPE = {"content-type": "multipart/form-data; boundary=b"}


class LiveServer:
    """`make_app` is called at each start, so nothing but files outlives a stop.

    `latency` is the seconds added to each round trip. While `loses_answers`, actions are saved but the page
    is not told so, and `lost_answers` counts them.
    """

    def __init__(self, make_app):
        self.latency = 0
        self.loses_answers = False
        self.lost_answers = 0
        self.port = 0
        self.make_app = make_app
        self.start()

    def start(self):
        from divcap.server.running import address_of, listen, server_for

        self._listener = listen("127.0.0.1", self.port)
        self.port = self._listener.getsockname()[1]
        self.address = address_of(self._listener)
        self._server = server_for(self._over_a_poor_network(self.make_app()))
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()
        self._listener.close()

    def _over_a_poor_network(self, app):
        async def relay(scope, receive, send):
            async def answer(message):
                if message["type"] == "http.response.start":
                    await asyncio.sleep(self.latency / 2)
                    if self.loses_answers and scope["path"] == "/review/actions":
                        self.lost_answers += 1
                        message = message | {"status": 502}
                await send(message)

            await asyncio.sleep(self.latency / 2)
            await app(scope, receive, answer)

        return relay


def upload(client, path, /, name=None, headers=None, **fields):
    files = {"file": (name or path.name, path.read_bytes())}
    return client.post("/caption", files=files, data=fields, headers=headers)


def assert_refused(answer, status, cause):
    assert answer.status_code == status and cause in answer.json()["error"], answer.text


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


def begin_upload(client, length=1000, sent=FORM_HEAD + b"x" * 100):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)
    head = f"POST /caption HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
    connection.sendall(f"{head}Content-Type: {FORM_TYPE['content-type']}\r\n\r\n".encode() + sent)
    return connection
