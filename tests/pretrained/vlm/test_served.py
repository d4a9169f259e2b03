import base64
import io
import json
import math
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import urllib3
from divcap.pretrained.remote_vlm import RemoteVlm
from PIL import Image

from divcap.errors import ModelError
from divcap.pretrained import chat_server
from divcap.pretrained.vlm import Answer, Prompt

FRAMES = np.stack([np.full((16, 16, 3), colour, np.uint8) for colour in ((250, 0, 0), (0, 0, 250))])
DOG = Prompt("What is the dog doing?", "The dog is", 12)
SECRET = "s3cret-t0ken"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers, None))
        self.send(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers, body))
        reply = self.server.reply(body)
        if reply is not None:
            self.send(*reply)

    def send(self, status, body, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    """Starts servers on loopback. `reply` maps a request to a status and a body, or to None to hang up."""
    monkeypatch.delenv("DIVCAP_VLM_KEY", raising=False)
    monkeypatch.setattr(chat_server, "_RETRY", chat_server._RETRY.new(backoff_factor=0))
    servers = []

    def start(reply=lambda _: said("Yes"), models=("tiny",)):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.reply, server.models, server.seen = reply, models, []
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def said(text, finish="stop", tokens=None, **message):
    """`tokens` has, for each position, probabilities by token, with the chosen one first."""
    content = [
        {
            "token": next(iter(top)),
            "top_logprobs": [{"token": t, "logprob": math.log(p) if p else None} for t, p in top.items()],
        }
        for top in tokens or ()
    ]
    choice = {"message": {"content": text, **message}, "finish_reason": finish}
    return 200, {"choices": [choice | {"logprobs": {"content": content} if tokens else None}]}


def question_of(body):
    return body["messages"][0]["content"][-1]["text"]


def answer(url, prompt=DOG):
    return RemoteVlm(url).show(FRAMES).answer([prompt], lambda *_: [])[0].text


def verdict(url):
    return RemoteVlm(url).show(FRAMES).log_odds(["A dog?"])[0]


def test_the_server_gets_the_frames_the_question_and_the_opening(serve):
    server = serve(lambda _: said(" running."))
    assert answer(server.url) == "The dog is running."
    _, headers, body = server.seen[-1]
    (*images, question), opening = (message["content"] for message in body["messages"])
    files = [base64.b64decode(image["image_url"]["url"].partition(",")[2]) for image in images]
    assert np.allclose([Image.open(io.BytesIO(file)) for file in files], FRAMES, atol=4)
    assert (question["text"], opening) == (DOG.question, DOG.opening)
    assert (body["model"], body["temperature"], body["max_tokens"]) == ("tiny", 0, 12)
    assert "Authorization" not in headers


@pytest.mark.parametrize(
    ("reply", "finish", "expected"),
    [
        ("running. It is brown.", "length", "The dog is running."),
        ("The dog is running", "stop", "The dog is running."),
        (" running across a", "length", "The dog is running across a"),
        (" 1.5 metres long\nIt", "length", "The dog is 1.5 metres long."),
        (", in short, asleep!", "stop", "The dog is, in short, asleep."),
        ('"the dog is **running**."', "stop", "The dog is running."),
        ("<think>Hm.</think>\n\nThe dog is running.", "stop", "The dog is running."),
        ("A cat sleeps. No dog.", "stop", "A cat sleeps."),
        (None, "content_filter", ""),
    ],
)
def test_an_answer_is_one_sentence_with_a_full_stop_unless_it_was_cut(serve, reply, finish, expected):
    assert answer(serve(lambda _: said(reply, finish)).url) == expected


@pytest.mark.parametrize("prefilled", [said("It seems to be running."), (400, {"error": "no prefill"})])
def test_a_server_that_cannot_continue_an_answer_is_asked_for_the_opening(serve, prefilled):
    def reply(body):
        is_asked = f'begins "{DOG.opening}"' in question_of(body)
        return said("The dog is running.") if is_asked and len(body["messages"]) == 1 else prefilled

    assert answer(serve(reply).url) == "The dog is running."


def test_answers_keep_their_order_and_follow_ups_come_last(serve):
    server = serve(lambda body: said(question_of(body).split()[0]))
    prompts = [Prompt(f"Q{number}") for number in range(9)]
    answers = RemoteVlm(server.url).show(FRAMES).answer(prompts, lambda _, a: [Prompt("Why")] * (a == "Q2."))
    assert answers == [Answer(prompt, f"{prompt.question}.") for prompt in [*prompts, Prompt("Why")]]


@pytest.mark.parametrize(
    ("text", "tokens", "expected"),
    [
        (" Yes.", [{" Yes": 0.6, "yes": 0.2, " No": 0.1, "Not": 0.05}, {".": 1}], math.log(8)),
        ("**No**", [{"**": 0.9, "Yes": 0.1}, {"No": 0.75, "Yes": 0.25}], -math.log(3)),
        ("Yes", [{"Yes": 0.9, "Sure": 0.001, "No": 0}], math.log(900)),
        ("Yes", [{"Yes": 0.9}], 3),
        ("Yes, it", None, 3),
        ("no", None, -3),
        ("Nothing", None, 0),
        ("", None, 0),
    ],
)
def test_log_odds_come_from_log_probabilities_or_else_from_the_word(serve, text, tokens, expected):
    assert verdict(serve(lambda _: said(text, tokens=tokens)).url) == pytest.approx(expected)


@pytest.mark.parametrize(("field", "expected"), [("logprobs", 3), ("chat_template_kwargs", math.log(4))])
def test_a_refused_field_is_left_out_from_then_on(serve, field, expected):
    def reply(body):
        tokens = [{"Yes": 0.8, "No": 0.2}] * ("logprobs" in body)
        return (400, {"error": "unknown field"}) if field in body else said("Yes", tokens=tokens)

    server = serve(reply)
    conversation = RemoteVlm(server.url).show(FRAMES)
    conversation.log_odds(["First?"])
    server.seen.clear()
    assert conversation.log_odds(["Second?"]) == pytest.approx([expected])
    assert len(server.seen) == 1


def test_a_refused_question_does_not_cost_later_ones_their_log_probabilities(serve):
    server = serve(lambda body: (400, {"error": "too long"}) if question_of(body) == "Long?" else said("Yes"))
    conversation = RemoteVlm(server.url).show(FRAMES)
    with pytest.raises(ModelError, match=r"answered 400.*too long"):
        conversation.log_odds(["Long?"])
    conversation.log_odds(["Half a pair: \ud83d?"])
    assert server.seen[-1][2]["logprobs"]


@pytest.mark.parametrize(
    ("tail", "route", "model"),
    [
        ("", "/v1/chat/completions", "tiny"),
        ("/v1/#qwen2.5vl:7b", "/v1/chat/completions", "qwen2.5vl:7b"),
        ("/api/chat/completions?version=1#org/a%20b@q4", "/api/chat/completions?version=1", "org/a b@q4"),
    ],
)
def test_the_url_gives_the_route_and_the_model(serve, tail, route, model):
    server = serve()
    verdict(server.url + tail)
    assert (server.seen[-1][0], server.seen[-1][2]["model"]) == (route, model)


def test_the_identity_follows_the_model_and_not_the_address(serve):
    first, moved, other = (RemoteVlm(serve(models=[name]).url).identity for name in ("a|b", "a|b", "c"))
    assert first == moved != other
    assert "|" not in first


@pytest.mark.parametrize(("models", "found"), [((), "no model"), (("a", "b"), "a, b")])
def test_the_model_is_not_guessed(serve, models, found):
    with pytest.raises(ModelError, match=f"serves {found}; name one as http.*#MODEL"):
        RemoteVlm(serve(models=models).url)


@pytest.mark.parametrize("failure", [(429, b"", [("Retry-After", "0")]), (500, b""), (503, b"busy"), None])
def test_passing_failures_are_retried(serve, failure):
    replies = iter([failure, failure, said("Yes")])
    assert verdict(serve(lambda _: next(replies)).url) == 3


@pytest.mark.parametrize(
    ("reply", "message", "tries"),
    [
        ((429, b"slow down"), "answered 429, on several tries: slow down", 6),
        ((502, b"\x1b[2J" + b"x" * 5000), r"answered 502, on several tries: \[2Jx{200,300}$", 6),
        (None, "cannot reach the VLM's server", 3),
        ((401, b"bad key"), "answered 401; set DIVCAP_VLM_KEY", 1),
        ((404, {"error": "no such model"}), "answered 404.*no such model", 1),
        ((200, b"<html>"), "not an OpenAI-compatible reply.*<html>", 1),
        ((200, {"choices": []}), "not an OpenAI-compatible reply", 1),
        (said("", "length", reasoning_content="Okay, the"), "thinks before it answers", 1),
        (said("<think>Okay", "length"), "thinks before it answers", 1),
    ],
)
def test_lasting_failures_name_the_server_and_the_cause(serve, reply, message, tries):
    server = serve(lambda _: reply)
    with pytest.raises(ModelError, match=f"^{server.url}/v1: .*{message}"):
        verdict(f"{server.url}#tiny")
    assert len(server.seen) == tries


def test_a_silent_server_times_out(serve, monkeypatch):
    monkeypatch.setattr(chat_server, "_TIMEOUT", urllib3.Timeout(connect=10, read=0.05))
    released, requests = threading.Event(), threading.Semaphore(0)
    server = serve(lambda _: requests.release() or (released.wait() and None))
    with pytest.raises(ModelError, match=r"no answer in 0\.05 seconds"):
        verdict(f"{server.url}#tiny")
    released.set()
    assert all(requests.acquire(timeout=10) for _ in range(3))


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_frames_follow_no_redirect_and_take_no_proxy(serve, monkeypatch, status):
    elsewhere = serve()
    monkeypatch.setenv("http_proxy", elsewhere.url)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(ModelError, match="redirect"):
        verdict(serve(lambda _: (status, b"", [("Location", f"{elsewhere.url}/v1/chat/completions")])).url)
    assert not elsewhere.seen


@pytest.mark.parametrize("status", [200, 400, 401, 500, None])
@pytest.mark.parametrize("place", ["variable", "password", "user", "query"])
def test_credentials_are_sent_and_never_shown(serve, monkeypatch, place, status):
    def echo(_):
        path, headers, _ = server.seen[-1]
        return status and (status, {"error": [path, headers["Authorization"], SECRET]})

    server = serve(echo)
    monkeypatch.setenv("DIVCAP_VLM_KEY", f"{SECRET}\n" * (place == "variable"))
    login = {"password": f"me:{SECRET}", "user": f"{SECRET}:"}.get(place, "")
    encoded = base64.b64encode(login.encode()).decode()
    vlm = RemoteVlm(f"http://{login}{'@' * bool(login)}{server.host}" + f"?key={SECRET}" * (place == "query"))
    with pytest.raises(ModelError) as caught:
        vlm.show(FRAMES).log_odds(["A dog?"])
    path, headers, _ = server.seen[-1]
    if place == "query":
        assert path.endswith(f"?key={SECRET}")
    else:
        assert headers["Authorization"] == (f"Basic {encoded}" if login else f"Bearer {SECRET}")
    shown = vlm.identity + "".join(traceback.format_exception(caught.value))
    assert SECRET not in shown
    assert not (login and encoded in shown)


@pytest.mark.parametrize(
    "url",
    ["ftp://me:{1}@{0}", "http://me:{1}/x@{0}", "http://me:{1}#x@{0}", "http://[{0}?{1}", "http://?{1}"],
)
def test_a_malformed_url_is_refused_and_not_repeated(serve, url):
    with pytest.raises(ModelError, match="must look like") as caught:
        RemoteVlm(url.format(serve().host, SECRET))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_key_that_no_header_can_hold_is_refused(serve, monkeypatch):
    url = serve().url
    monkeypatch.setenv("DIVCAP_VLM_KEY", f"{SECRET}\nmore")
    with pytest.raises(ModelError, match=r"^DIVCAP_VLM_KEY holds a line break"):
        RemoteVlm(url)
