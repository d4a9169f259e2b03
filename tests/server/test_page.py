import re
import shutil

from report.browsing import HOSTILE, expect, fits_a_phone
from tiny import train_model, write_scene

from divcap.data import read_results


def add(page, *paths):
    page.get_by_label("Choose videos").set_input_files(paths)
    expect(page.get_by_role("status")).to_have_text(f"Captioned {paths[-1].name}.")


def correct(page, text):
    page.get_by_role("button", name="Edit").first.press("Enter")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def download(page, form):
    page.get_by_label("Format").select_option(form)
    with page.expect_download() as event:
        page.get_by_role("button", name="Download").press("Enter")
    return event.value


def test_upload_steer_correct_download_and_train(page, start, dog, tmp_path, tiny_encoder):
    page.goto(str(start().base_url))
    cats = [write_scene(tmp_path / "videos" / f"cat {n}.mp4", "cat", "kitchen", seed=n) for n in range(3)]
    add(page, *cats, dog)
    captions = page.locator("#captions .text")
    expect(captions).to_contain_text(["dog"] * 5)
    expect(captions.first.locator("mark")).to_contain_text(["dog"])

    page.get_by_label("Captions about").fill("sleeping")
    page.keyboard.press("Enter")
    expect(captions).to_have_text([re.compile("sleeps")] * 5)
    wrong = captions.first.inner_text()
    correct(page, "a zebra <b>naps</b>")
    expect(page.get_by_role("button", name="Edit: a zebra")).to_be_focused()
    assert wrong not in captions.all_inner_texts()
    concept = page.locator("#concepts").get_by_role("button", name="park")
    concept.press("Enter")
    expect(concept).to_have_attribute("aria-pressed", "true")
    expect(concept).to_be_focused()
    first, *others = captions.all_inner_texts()
    assert first == "a zebra <b>naps</b>" and all("park" in text for text in others)
    page.get_by_role("button", name="Remove").last.click()

    saved = download(page, "onetrainer")
    assert (saved.suggested_filename, saved.path().read_text().splitlines()) == (
        "dog.txt",
        [first, *others[:-1]],
    )

    for cat in cats:
        page.get_by_role("combobox", name="Video").select_option(cat.name)
        page.get_by_role("button", name="Add a caption").click()
        page.keyboard.type("a tiger cooks")  # Never saved by hand.
    page.get_by_label("All videos").check()
    page.get_by_label("Only my captions").check()
    download(page, "jsonl").save_as(file := tmp_path / "captions.json")
    written = [[caption.text for caption in result.captions] for result in read_results(file)]
    assert written == [*[["a tiger cooks"]] * len(cats), [first]]
    shutil.copy(dog, tmp_path / "videos")
    model = train_model(tmp_path / "model", tmp_path, tiny_encoder, epochs=1, min_steps=1, slots=2)
    stored = "".join(path.read_text() for path in model.glob("*.json"))
    assert '"tiger"' in stored


def test_scenes_follow_the_player_and_are_steered_after_the_server_forgets_them(page, start, film):
    page.goto(str(start().base_url))
    add(page, film)
    correct(page, "two pets")
    page.get_by_label("Split into scenes").check()
    scenes, captions = (
        page.get_by_label("Scenes", exact=True).get_by_role("button"),
        page.locator("#captions .text"),
    )
    expect(scenes).to_contain_text(["park", "kitchen"])
    scenes.last.click()
    expect(captions.first).to_contain_text("kitchen")
    page.wait_for_function("() => player.readyState > 1 && player.currentTime > 2")
    page.locator("video").evaluate("video => { video.currentTime = 1; }")
    expect(captions.first).to_contain_text("park")

    page.route("**/steer", lambda route: route.continue_(post_data={"handle": "forgotten"}), times=1)
    page.get_by_label("Captions about").fill("eat")
    with page.expect_request("**/caption"):
        page.keyboard.press("Enter")
    expect(scenes.first).to_contain_text("eats")
    correct(page, "a --> b")
    expect(page.locator("option[value=musubi]")).to_be_disabled()
    cues = download(page, "vtt").path().read_text()
    assert "00:00:02.000\na --&gt; b\n\n00:00:02.000 --> 00:00:04.000\n" in cues
    page.get_by_label("Split into scenes").uncheck()
    expect(captions.first).to_have_text("two pets")


def test_a_token_a_broken_file_and_a_dropped_file_with_a_hostile_name(page, start, dog, tmp_path):
    page.goto(str(start(token="0123456789abcdef", upload_bytes=2**20).base_url))
    (broken := tmp_path / f"{HOSTILE}.avi").touch()
    (large := tmp_path / "large.mp4").write_bytes(bytes(2**20 + 1))
    page.get_by_label("Choose videos").set_input_files([broken, large])
    for token, status in [("wrong", "Waiting for the token."), ("0123456789abcdef", "That token is wrong.")]:
        expect(page.get_by_role("status")).to_have_text(status)
        page.keyboard.type(f"{token}\n")
    expect(page.get_by_role("alert").locator("p")).to_have_text(
        [f"{broken.name}: the file is empty", "large.mp4: is larger than this server's limit of 1 MB"]
    )
    drop = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop, [f"{HOSTILE}.mp4", list(dog.read_bytes())])
    expect(page.locator("#name")).to_have_text(f"{HOSTILE}.mp4")
    expect(page.get_by_role("alert")).to_be_empty()
    expect(page.get_by_text("cannot play the file")).to_be_visible()
    assert read_results(download(page, "jsonl").path())[0].id == HOSTILE
    assert (page.title(), page.locator("img").count()) == ("divcap", 1)
    assert fits_a_phone(page)
