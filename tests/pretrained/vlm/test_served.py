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
from PIL import Image
from tiny import write_scene

from divcap.data import read_results
from divcap.errors import ModelError
from divcap.pretrained.vlm import chat_server
from divcap.pretrained.vlm.protocol import Prompt
from divcap.pretrained.vlm.served import ServedVlm
from divcap.pretrained.vlm.verdicts import NoAnswer

FRAMES = np.stack([np.full((16, 24, 3), colour, np.uint8) for colour in 250 * np.eye(3)])
DOG = Prompt(FRAMES, "What is the dog doing?", 12)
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


def frames_of(body):
    urls = [part["image_url"]["url"] for part in body["messages"][0]["content"][:-1]]
    return np.array([Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls])


def refused(message, status=400):
    return status, {"error": {"message": message}}


def answer(url):
    return ServedVlm(url).replies([DOG])[0]


def verdict(url):
    return ServedVlm(url).log_odds([DOG])[0]


def test_the_server_gets_the_frames_in_their_shape_and_then_the_question(serve):
    server = serve(lambda _: said("It runs."))
    assert answer(server.url) == "It runs."
    _, headers, body = server.seen[-1]
    np.testing.assert_allclose(frames_of(body), FRAMES, atol=4)
    assert (question_of(body), body["model"]) == (DOG.text, "tiny")
    assert (body["temperature"], body["max_tokens"]) == (0, 12)
    assert "Authorization" not in headers and "logprobs" not in body


@pytest.mark.parametrize(
    ("reply", "finish", "expected"),
    [
        (" The dog is running", "stop", "The dog is running."),
        ("The dog is running across a", "length", "The dog is running across a"),
        ("<think>Hm.</think>\n\nThe dog is running!", "stop", "The dog is running!"),
        (None, "content_filter", ""),
    ],
)
def test_a_reply_has_a_full_stop_unless_it_was_cut(serve, reply, finish, expected):
    assert answer(serve(lambda _: said(reply, finish)).url) == expected


def test_replies_keep_their_order(serve):
    vlm = ServedVlm(serve(lambda body: said(question_of(body))).url)
    texts = [f"Q{number}." for number in range(9)]
    assert vlm.replies([Prompt(FRAMES, text) for text in texts]) == texts
    assert vlm.replies([]) == []


@pytest.mark.parametrize(
    ("text", "tokens", "expected"),
    [
        (" Yes.", [{" Yes": 0.6, "yes": 0.2, " No": 0.1, "Not": 0.05}, {".": 1}], math.log(8)),
        ("**No**", [{"**": 0.9, "Yes": 0.1}, {"No": 0.75, "Yes": 0.25}], -math.log(3)),
        ("Yes", [{"Yes": 0.9, "Sure": 0.001, "No": 0}], math.log(900)),
        ("False.", [{"False": 0.5, "No": 0.3, "True": 0.2}], -math.log(4)),
        ("<think>No?</think>Yes", [{"No": 0.9, "Yes": 0.1}, {"Yes": 1}], 3),
        ("Yes", [{"Yes": 0.9}], 3),
        ("Yes, no dog is", None, 3),
        ("Yes it is", None, 3),
        ("no", None, -3),
        ("True.", None, 3),
        ("False.", None, -3),
        ("Answer: **No**", None, -3),
    ],
)
def test_log_odds_come_from_log_probabilities_or_else_from_the_word(serve, text, tokens, expected):
    server = serve(lambda _: said(text, tokens=tokens))
    assert verdict(f"{server.url}#tiny") == pytest.approx(expected)
    assert len(server.seen) == 1


def cut_to_length(text):
    """A server with one reply, of which it gives a word for each token that it is allowed."""

    def reply(body):
        words = text.split(" ")[: body["max_tokens"]]
        return said(" ".join(words), "stop" if " ".join(words) == text else "length")

    return reply


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Based on the three frames that I was given, yes, a dog runs.", 3),
        ("Based on the three frames that I was given, the statement is **false**.", -3),
        ("There is no doubt about what these frames show.\nYes", 3),
    ],
)
def test_a_verdict_after_a_preamble_is_waited_for(serve, text, expected):
    assert verdict(serve(cut_to_length(text)).url) == expected


@pytest.mark.parametrize(
    ("reply", "quoted"),
    [
        (said("Based on the", "length"), "'Based on the'"),
        (said("I'm sorry, I can't help with that."), "can't help"),
        (said(None, refusal="I cannot identify people."), "cannot identify people"),
        (said("No image was provided."), "No image was"),
        (said("It is not true. I would not say yes or no."), "It is not"),
        (said("In the first frame, yes. In the last, no."), "In the first"),
        (said("Nothing"), "'Nothing'"),
        (said(""), "answered nothing"),
    ],
)
def test_no_verdict_is_an_error_and_never_a_score(serve, reply, quoted):
    with pytest.raises(NoAnswer, match=f"asked twice for yes or no.*{quoted}"):
        verdict(serve(lambda _: reply).url)


def test_a_video_without_a_verdict_fails_alone_and_is_named(serve, divcap, tiny_model, tmp_path):
    for name in ("first", "second"):
        write_scene(tmp_path / f"{name}.mp4", "dog", "park")
    (tmp_path / "captions.csv").write_text("id,caption\nfirst,A senator waves.\nsecond,A dog runs.\n")
    server = serve(lambda body: said("I cannot say." if "senator" in question_of(body) else "True."))
    arguments = ["--videos", tmp_path, "--model", tiny_model, "--vlm", server.url, "-o", tmp_path / "a.jsonl"]
    outcome = divcap("check", tmp_path / "captions.csv", *arguments)
    first, second = read_results(tmp_path / "a.jsonl")
    assert outcome.status == 1 and "first.mp4: the VLM was asked twice" in outcome.err
    assert "I cannot say" in first.error and not first.captions
    assert second.captions[0].score == pytest.approx(0.95, abs=0.01)


def thinking(body, text, **message):
    """A model that needs 500 tokens to think in."""
    if body.get("max_tokens", body.get("max_completion_tokens")) < 500:
        return said("", "length", **message)
    return said(text, **message)


def ollama(body):
    """It passes over the fields that it does not know."""
    if body.get("reasoning_effort") == "none":
        return said("No", tokens=[{"No": 0.8, "Yes": 0.2}])
    return said("", "length", reasoning="Okay, the user")


def ollama_that_always_thinks(body):
    return thinking(body, "No", reasoning="Yes, let me see")


def older_ollama(body):
    if "reasoning_effort" in body:
        return refused(f'think value "{body["reasoning_effort"]}" is not supported for this model', 500)
    return thinking(body, "No", reasoning="Okay")


def thoughts_in_the_reply(body):
    return said("<think>Okay", "length") if body["max_tokens"] < 500 else said("<think>Okay</think>No")


def openai_reasoning(body, efforts=("minimal", "low")):
    if "chat_template_kwargs" in body:
        return refused("Unknown parameter: 'chat_template_kwargs'.")
    if "max_tokens" in body:
        return refused("'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
    if "temperature" in body:
        return refused("Unsupported value: 'temperature' does not support 0 with this model.")
    if "logprobs" in body:
        return refused("You are not allowed to request logprobs from this model", 403)
    if body.get("reasoning_effort") not in efforts:
        return refused("Unsupported value: 'reasoning_effort' does not support that with this model.")
    return thinking(body, "No")


def strict(*fields):
    """A server that refuses these fields without saying so."""

    def reply(body):
        if any(field in body for field in fields):
            return refused("invalid request", 422)
        return said("No", tokens=[{"No": 0.8, "Yes": 0.2}] if "logprobs" in body else None)

    return reply


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (ollama, -math.log(4)),
        (ollama_that_always_thinks, -3),
        (older_ollama, -3),
        (thoughts_in_the_reply, -3),
        (lambda body: thinking(body, "No"), -3),
        (openai_reasoning, -3),
        (lambda body: openai_reasoning(body, efforts=["low"]), -3),
        (strict("chat_template_kwargs", "reasoning_effort"), -math.log(4)),
        (strict("logprobs"), -3),
    ],
)
def test_each_kind_of_server_answers_and_its_dialect_is_found_once(serve, reply, expected):
    server = serve(reply)
    vlm = ServedVlm(server.url)
    assert vlm.replies([DOG]) == ["No."]
    assert vlm.log_odds([DOG]) == pytest.approx([expected])
    server.seen.clear()
    assert vlm.log_odds([DOG] * 5) == pytest.approx([expected] * 5)
    assert len(server.seen) == 5


def test_a_model_that_never_stops_thinking_is_an_error(serve):
    with pytest.raises(NoAnswer, match="thought for 4096 tokens without answering"):
        answer(serve(lambda _: said("", "length", reasoning_content="Okay, the")).url)


@pytest.mark.parametrize(
    ("refusal", "sent"),
    [
        (refused("At most 1 image(s) may be provided in one prompt."), [1]),
        (refused("At most 2 image(s) may be provided in one prompt."), [0, 2]),
        (refused("this model only supports one image while more than one image requested", 500), [1]),
    ],
)
def test_a_server_with_a_limit_on_images_is_sent_that_many(serve, refusal, sent):
    server = serve(lambda body: refusal if len(frames_of(body)) > len(sent) else said("It runs."))
    assert ServedVlm(f"{server.url}#tiny").replies([DOG] * 3) == ["It runs."] * 3
    np.testing.assert_allclose(frames_of(server.seen[-1][2]), FRAMES[sent], atol=4)
    assert len(server.seen) == 4 and "chat_template_kwargs" in server.seen[-1][2]


def test_a_refused_question_does_not_cost_later_ones_their_log_probabilities(serve):
    server = serve(lambda body: refused("too long") if question_of(body) == "Long?" else said("Yes"))
    vlm = ServedVlm(server.url)
    with pytest.raises(ModelError, match=r"answered 400.*too long"):
        vlm.log_odds([Prompt(FRAMES, "Long?")])
    vlm.log_odds([Prompt(FRAMES, "Half a pair: \ud83d?")])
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
    first, moved, other = (ServedVlm(serve(models=[name]).url).identity for name in ("a|b", "a|b", "c"))
    assert first == moved != other
    assert "|" not in first


@pytest.mark.parametrize(("models", "found"), [((), "no model"), (("a", "b"), "a, b")])
def test_the_model_is_not_guessed(serve, models, found):
    with pytest.raises(ModelError, match=f"serves {found}; name one as http.*#MODEL"):
        ServedVlm(serve(models=models).url)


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
        (refused("image input is not supported - hint: provide the mmproj", 500), "cannot see pictures", 1),
        (refused("At most 0 image(s) may be provided in one prompt."), "cannot see pictures", 1),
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
    vlm = ServedVlm(f"http://{login}{'@' * bool(login)}{server.host}" + f"?key={SECRET}" * (place == "query"))
    with pytest.raises(ModelError) as caught:
        vlm.log_odds([DOG])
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
        ServedVlm(url.format(serve().host, SECRET))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_key_that_no_header_can_hold_is_refused(serve, monkeypatch):
    url = serve().url
    monkeypatch.setenv("DIVCAP_VLM_KEY", f"{SECRET}\nmore")
    with pytest.raises(ModelError, match=r"^DIVCAP_VLM_KEY holds a line break"):
        ServedVlm(url)
