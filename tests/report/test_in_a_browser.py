from dataclasses import replace

from clips import shot, write_video
from report.browsing import HOSTILE, expect, fits_a_phone
from report.result_files import SEARCHES, result, searchable_results, write_results

from divcap import Caption, Concept
from divcap.report import make_report


def show(page, folder, *files, **options):
    (folder / "report.html").write_text(make_report(*files, **options), encoding="utf-8")
    page.goto((folder / "report.html").as_uri())


def test_many_videos_are_paged_filtered_and_sorted_and_back_keeps_the_filter(page, tmp_path):
    results = [
        result(f"/v/{n}.mp4", "a cat" if n % 100 else "dogs run", score=n * 7 % 500 / 500) for n in range(500)
    ]
    results += [result("/v/broken.mp4", error="no video stream")]
    show(page, tmp_path, write_results(tmp_path / "r.jsonl", results), frames=0)
    names = page.locator(".card h2")
    expect(names).to_have_text([f"{n}.mp4" for n in range(25)])
    page.get_by_role("button", name="Next").press("Enter")
    expect(names.first).to_have_text("25.mp4")

    page.get_by_label("Search").fill("Dog")
    page.get_by_label("Sort by").select_option(label="Score, highest first")
    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("Dog")
    expect(names).to_have_text([f"{n}.mp4" for n in (200, 400, 100, 300, 0)])
    page.get_by_label("Search").clear()
    expect(page.get_by_role("status")).to_have_text("501 of 501 match")
    page.get_by_label("Sort by").select_option(label="Score, lowest first")
    expect(names.first).to_have_text("0.mp4")

    page.get_by_label("Only failures").check()
    expect(page.locator(".card .error")).to_have_text(["Failed: no video stream"])
    page.get_by_label("File name").fill("499")
    expect(names).to_have_count(0)


def test_captions_are_searched_by_lemma_and_file_names_without_their_folders(page, tmp_path):
    show(page, tmp_path, write_results(tmp_path / "r.jsonl", searchable_results()), frames=0)
    for query, names in SEARCHES.items():
        page.get_by_label("Search").fill(query)
        expect(page.locator(".card h2")).to_have_text(names)
    page.get_by_label("Search").clear()
    for part, names in [("footage", []), ("ACAT", ["vacation.mp4"])]:
        page.get_by_label("File name").fill(part)
        expect(page.locator(".card h2")).to_have_text(names)


def test_a_legend_explains_every_mark_without_hovering(page, tmp_path):
    dog = (Concept("dog", 0.9),)
    captions = (Caption("A dog in a hat.", 0.4, dog, "in a hat", dog),)
    line = replace(result("/a.mp4", min_score=0.8), captions=captions, concepts=dog)
    show(page, tmp_path, write_results(tmp_path / "r.jsonl", [line]), frames=0)
    for mark, meaning in [
        (".score:not(.low)", "probability that the caption is true"),
        (".score.low", "under 0.8"),
        ("mark", "concept"),
        ("u.doubtful", "likeliest to be wrong"),
        ("text=Slot", "chose before it wrote"),
        ("meter", "How sure the model is"),
    ]:
        row = page.locator(".legend div", has=page.locator(mark))
        expect(row).to_contain_text(meaning)
        expect(row).to_be_in_viewport(ratio=1)


def test_every_summary_score_is_on_a_phones_screen(page, tmp_path):
    results = [result(f"/{pet}.mp4", f"a {pet} runs", f"one {pet} sits") for pet in ("dog", "cat")]
    file = write_results(tmp_path / "r.jsonl", results)
    show(page, tmp_path, file, references=file, frames=0)
    assert fits_a_phone(page) and page.locator(".summary td").count() == 8
    for cell in page.locator(".summary td").all():
        expect(cell).to_be_in_viewport(ratio=1)
        assert cell.evaluate("cell => getComputedStyle(cell, '::before').content") != "none"


def test_hostile_text_stays_text_and_frames_outlive_the_video(page, tmp_path):
    video = write_video(tmp_path / f"{HOSTILE}.mp4", shot(0))
    text = f"</script>{HOSTILE}"
    one = result(video, text, concepts={text: 0.5}, warnings=(text,), signature=text)
    first = write_results(tmp_path / f"{HOSTILE}.jsonl", [one])
    second = write_results(tmp_path / "second.jsonl", [result(video, error=text)])
    write_results(references := tmp_path / "references.jsonl", [one])
    show(page, tmp_path, first, second, references=references)
    video.unlink()
    page.reload()

    expect(page.locator(".card h2")).to_have_text(video.name)
    expect(page.locator(".card h3")).to_have_text([first.name, second.name])
    for place in (".text", ".concept span", ".card .warning", ".references li", "th small >> nth=0"):
        expect(page.locator(place)).to_have_text(text)
    expect(page.locator(".error")).to_have_text(f"Failed: {text}")
    assert page.title().startswith(first.name)
    assert page.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 400
    left, right = (column.bounding_box() for column in page.locator(".columns section").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]
    assert fits_a_phone(page)
