"""Whole jobs on the page: uploading, dividing, searching, replacing and getting the captions out."""

import json
import re
import zipfile
from dataclasses import replace

from clips import write_video
from footage import textured
from report.browsing import HOSTILE, expect, fits_a_phone
from report.result_files import SEARCHES, result, searchable_results, write_results
from server.fakes import result_for, sentences, texts_in, write_colours
from server.page.driving import (
    BLUE,
    RED,
    add,
    ask_for_download,
    choose_files,
    click,
    download,
    press,
    return_to,
    rewrite,
    saved,
    visit,
)
from server.serving import TOKEN

from divcap import Caption, Concept
from divcap.data import read_results
from divcap.results import Utterance


def cues_of(subtitles):
    return subtitles.path().read_text().splitlines()[2::4]


def test_uploads_outlive_a_restart_and_their_download_opens(page, open_review, tmp_path):
    captions = visit(page, server := open_review())
    expect(page.get_by_text(f"kept in {tmp_path / 'workspace'}. Delete that folder")).to_be_visible()
    add(page, *(write_colours(tmp_path / f"{n}.webm", "red", seed=n) for n in range(2)))
    page.locator("#name").click()
    for number in range(2):
        rewrite(page, f"Mine {number}")
        press(page, "j")
    press(page, "/")
    page.keyboard.type("nothing")
    saved(page)
    page.reload()
    expect(page.get_by_text("No clip matches")).to_be_visible()
    server.stop()
    with page.expect_event("requestfailed", lambda request: request.url.endswith("thumbnail")):
        page.get_by_label("Search").clear()
    expect(page.get_by_text("No picture")).to_be_visible()
    server.start()
    return_to(page)
    expect(page.locator(".cell img")).to_have_count(2)
    page.wait_for_function("() => player.videoWidth > 0")
    expect(captions).to_have_text(["Mine 1", *RED[1:]])

    download(page, "jsonl", only_mine=True).save_as(file := tmp_path / "elsewhere" / "captions.jsonl")
    visit(page, open_review(file))
    expect(page.locator(".cell .first")).to_have_text(["Mine 0", "Mine 1"])
    expect(page.locator("#captions .score")).to_have_text(["mine"])
    page.wait_for_function("() => player.videoWidth > 0")


def test_words_typed_before_and_during_a_split_are_kept_in_view(page, open_review, fake, tmp_path):
    captions = visit(page, open_review())
    add(page, write_colours(tmp_path / "film.webm", "red", "blue"))
    click(page, "Add a caption")
    page.keyboard.type("Two walls")  # Never saved by hand.
    fake.may_answer.clear()
    click(page, "Split into scenes")
    press(page, "n")
    page.keyboard.type("It begins")
    fake.may_answer.set()
    expect(page.locator("#facts")).to_have_text("scene 0, 0:00.0 to 0:02.0")
    page.keyboard.type(" red\n")
    expect(captions).to_have_text([*RED, "It begins red"])
    expect(page.locator("#set-aside li")).to_contain_text(["Two walls (the whole video)"])
    assert texts_in(download(page, "jsonl").path()) == [[*RED, "It begins red"], BLUE]
    expect(page.get_by_role("alert")).to_contain_text("Some of your captions of film.webm are left out")

    page.locator("video").evaluate("video => { video.currentTime = 3; }")
    expect(captions).to_have_text(BLUE)
    click(page, "Use here")
    click(page, "wall 90%")
    expect(captions).to_have_text(steered := [*sentences("blue", topic="wall"), "Two walls"])
    # Played past its end, a scene starts again.
    press(page, "1 Space")
    page.evaluate("new Promise((done) => player.addEventListener('seeked', done))")
    press(page, "Space")
    expect(page.locator("#facts")).to_contain_text("scene 1")
    click(page, "Join the scenes")
    expect(captions).to_have_text([*RED, "Two walls"])
    expect(page.locator("#set-aside li")).to_contain_text(["It begins red (0:00.0 to 0:02.0)"])
    click(page, "Split into scenes")
    expect(page.locator(".cell .first")).to_have_text([RED[0], steered[0]])


def test_a_video_is_exported_whole_or_as_scenes_and_stays_closed(page, open_review, fake, tmp_path):
    captions = visit(page, open_review())
    add(page, write_colours(tmp_path / "film.webm", "red", "blue"))
    click(page, "Remove")
    page.get_by_label("Split uploads into scenes").check()
    add(page, write_colours(tmp_path / "next.webm", "blue", "red"))
    expect(captions).to_have_text(RED[1:])
    assert cues_of(download(page, "srt", "This video")) == [RED[1]]
    click(page, "Split into scenes")
    expect(page.locator(".cell")).to_have_count(4)
    assert cues_of(download(page, "srt", "This video")) == [RED[0], BLUE[0]]
    assert download(page, "edl", "This video").path().read_text().count("FROM CLIP NAME") == 2

    click(page, "Join the scenes")
    expect(captions).to_have_text(RED[1:])
    fake.may_answer.clear()
    fake.is_asked.clear()
    with page.expect_response("**/divide"):
        click(page, "Split into scenes")
        assert fake.is_asked.wait(60)
        click(page, "Close video")
        expect(page.locator(".cell")).to_have_count(2)
        fake.may_answer.set()
    assert [line.id for line in read_results(tmp_path / "workspace" / "results.jsonl")] == ["next", "next"]
    assert [file.name for file in tmp_path.glob("workspace/videos/*")] == ["next.webm"]


def test_failed_uploads_share_one_notice_and_give_way_to_good_ones(page, open_review, tmp_path):
    captions = visit(page, open_review())
    for name in (broken := [tmp_path / f"{name}.webm" for name in ("dog", "cat", "cow")]):
        name.touch()
    choose_files(page, *broken)
    expect(page.get_by_role("alert")).to_contain_text("3 files failed: dog.webm: the file is empty")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("alert")).to_be_empty()
    expect(page.locator("#warnings")).to_have_text("Failed: the file is empty")

    add(page, write_colours(tmp_path / "good" / "dog.webm", "red"))
    expect(captions).to_have_text(RED)
    choose_files(page, write_colours(tmp_path / "other" / "dog.webm", "blue"))
    expect(page.get_by_role("status")).to_have_text("Captioned dog (2).webm.")
    expect(captions).to_have_text(RED)
    page.locator(".cell", has_text="cat.webm").click()
    click(page, "Close video")
    expect(page.locator(".cell b")).to_have_text(["dog.webm", "cow.webm", "dog (2).webm"])


def test_leaving_while_uploads_wait_asks_first(page, open_review, fake, tmp_path):
    visit(page, open_review())
    page.locator("h1").click()  # A browser asks only on a page that has been used.
    fake.may_answer.clear()
    choose_files(page, *(write_colours(tmp_path / f"{n}.webm", "red", seed=n) for n in range(3)))
    expect(page.get_by_role("status")).to_contain_text("1 of 3")
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    fake.may_answer.set()
    expect(page.locator(".cell")).to_have_count(3)


def test_a_download_is_never_empty_and_says_what_it_leaves_out(page, open_review, tmp_path):
    dark = result("/v/dark.mp4", "A night.", warnings=("it is black",), is_blank=True)
    captions = (Caption("A wolf.", 0.3), Caption("A dog.", 0.9), Caption("A lawn.", 0.9))
    dog = replace(result("/v/dog.mp4", min_score=0.8), captions=captions)
    lines = [dark, dog, result("/v/sub/cat.mp4", "A cat."), result("/v/sub/cat.mov", "A kitten.")]
    visit(page, open_review(write_results(tmp_path / "r.jsonl", lines)))
    notices = page.get_by_role("alert")
    ask_for_download(page, "srt", "This video")
    expect(notices).to_contain_text(
        "Not downloaded: the srt file would be empty. 1 clip is left out (dark.mp4)"
    )
    expect(notices).to_contain_text("the picture is blank")
    expect(page.locator("option:disabled")).to_have_text(["speech-vtt", "speech-srt"])

    page.locator(".cell", has_text="dog.mp4").click()
    rewrite(page, "Mine.", "n")
    sidecar = download(page, "xmp", "This video")
    assert sidecar.suggested_filename == "dog.mp4.xmp" and "Mine." not in sidecar.path().read_text()
    expect(notices).to_contain_text(
        "xmp holds only each clip's top caption, and not the other 2. You wrote 1"
    )
    assert download(page, "onetrainer", "This video").path().read_text() == "A dog.\nA lawn.\nMine.\n"
    expect(notices).to_contain_text("1 doubtful caption is held back")
    expect(notices).not_to_contain_text("top caption")

    click(page, "Edit: Mine.")
    press(page, "Escape t")
    with zipfile.ZipFile(download(page, "musubi", "All videos").path()) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    assert files == {"dog.txt": "Mine.\n", "sub/cat.mp4.txt": "A cat.\n", "sub/cat.mov.txt": "A kitten.\n"}


def test_one_button_writes_the_reviewed_training_set(page, open_review, divcap, fake_model, tmp_path):
    unchecked = fake_model.caption_frames
    bars = iter([0.1, 0.8])  # The second clip's captions are doubtful.
    fake_model.caption_frames = lambda *given, **more: replace(
        unchecked(*given, **more), min_score=next(bars)
    )
    write_video(tmp_path / "reel.mp4", [frame for seed in (1, 2) for frame in textured(seed)])
    assert divcap("clips", "reel.mp4", "-o", "set", "--frame-counts", 21, "-n", 2).status == 0
    visit(page, open_review(tmp_path / "set" / "manifest.jsonl"))
    rewrite(page, "Mine")
    press(page, "a Shift+X")
    click(page, "Write the training set")
    expect(page.get_by_role("status")).to_contain_text("1 clip is in")
    assert [file.read_text() for file in tmp_path.glob("set/*.txt")] == ["Mine\n"]
    assert len(list(tmp_path.glob("set/*.mp4"))) == 1
    press(page, "u")
    click(page, "Write the training set")
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile("held back .* doubtful .* Accept or correct")
    )
    expect(page.locator("#warnings")).to_contain_text("last written: doubtful")
    press(page, "a")
    click(page, "Write the training set")
    expect(page.get_by_role("status")).to_contain_text("2 clips are in")
    assert len(list(tmp_path.glob("set/*.mp4"))) == len(list(tmp_path.glob("set/*.txt"))) == 2


def test_captions_are_searched_by_lemma_as_in_a_report_and_so_are_typed_ones(page, open_review, tmp_path):
    visit(page, open_review(write_results(tmp_path / "r.jsonl", searchable_results())))
    rewrite(page, "Geese flew", "n")
    saved(page)
    for query, names in (SEARCHES | {"goose flying": ["one.mp4"]}).items():
        page.get_by_label("Search").fill(query)
        expect(page.locator(".cell b")).to_have_text(names)


def test_filters_replacing_frames_and_a_growing_batch(page, open_review, tmp_path):
    avi, red = write_colours(tmp_path / "old.avi", "blue"), write_colours(tmp_path / "red.webm", "red")
    doubt = Caption("A man sings, in a hat.", 0.8, (), "in a hat", (Concept("stage", 0.5),))
    lines = [
        result_for(avi, "blue", warnings=("cut short",), speech=(Utterance(0, 1, "good morning"),)),
        replace(result_for(red, "red"), captions=(doubt, Caption("A woman and a man.", 0.9))),
        result_for(red, "red", 0, scene=3, extra={"shot": {"dropped": "blurred"}}),
    ]
    captions = visit(page, open_review(results := write_results(tmp_path / "r.jsonl", lines)))
    expect(page.get_by_text("here are 8 of its frames")).to_be_visible()
    assert page.locator("#still").evaluate("image => image.decode().then(() => image.naturalWidth)") > 400
    expect(page.locator("#speech")).to_have_text("Said: good morning")
    names = page.locator(".cell b")
    for label, shown in [
        ("Warned", ["old.avi"]),
        ("Not reviewed", ["old.avi", "red.webm"]),
    ]:
        page.get_by_label(label, exact=True).check()
        expect(names).to_have_text(shown)
        page.get_by_label(label, exact=True).uncheck()
    page.locator(".cell", has_text="dropped").click()
    expect(page.locator("#warnings")).to_have_text("Dropped from the set: blurred")
    press(page, "/")
    page.keyboard.type("HAT sings\n")
    expect(page.locator("#captions .doubtful")).to_have_text("in a hat")
    expect(page.locator("#captions .slot")).to_have_text("Slot: stage")

    press(page, "r a Space m a n Tab")
    page.keyboard.type("a $& person")
    expect(page.locator("#found")).to_have_text("Found in 2 captions in 1 clip.")
    press(page, "Enter")
    expect(captions).to_have_text(["A $& person sings, in a hat.", "A woman and a $& person."])
    press(page, "u")
    expect(captions).to_have_text([doubt.text, "A woman and a man."])

    with results.open("a") as file:
        file.write(json.dumps(replace(lines[1], scene=1).to_dict()) + '\n{"format": 1, "sig')
    return_to(page)
    expect(names).to_have_text(["red.webm", "0:00.0 red.webm"])


def test_a_token_hostile_text_and_a_phone(page, open_review, tmp_path):
    page.goto(open_review(token=TOKEN, upload_bytes=2**20).address)
    for token, status in [("wrong", "Waiting for the token."), (TOKEN, "That token is wrong.")]:
        expect(page.get_by_role("status")).to_have_text(status)
        page.keyboard.type(f"{token}\n")
    expect(page.locator("main")).to_be_visible()
    drop = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop, ["large.mp4", 2**20 + 1])
    page.evaluate(drop, [f"{HOSTILE}.webm", list(write_colours(tmp_path / "a.webm", "red").read_bytes())])
    expect(page.get_by_role("alert")).to_contain_text("large.mp4: is larger than this server's limit of 1 MB")
    expect(page.locator("#name")).to_have_text(f"{HOSTILE}.webm")
    page.wait_for_function("() => player.videoWidth > 0 && document.querySelector('.cell img')")
    rewrite(page, HOSTILE)
    for place in ("#captions .text >> nth=0", ".cell .first"):
        expect(page.locator(place)).to_have_text(HOSTILE)
    press(page, "r i m g Tab")
    page.keyboard.insert_text(HOSTILE)
    expect(page.locator("#preview ins")).to_have_text(HOSTILE)
    assert fits_a_phone(page)
    press(page, "Escape")
    (result,) = read_results(download(page, "jsonl").path())
    assert (result.id, result.captions[0].text) == (HOSTILE, HOSTILE)
    assert (page.title(), page.locator("img").count()) == ("divcap", 2) and fits_a_phone(page)
