"""The keys do what they said and no word is lost, whatever the server and other tabs are doing."""

import os
import random
from dataclasses import replace

import pytest
from report.browsing import expect
from report.result_files import result, write_results
from server.fakes import result_for, sentences, texts_in, write_batch, write_colours
from server.page.driving import RED, click, press, return_to, rewrite, saved, visit
from server.page.model_of_keys import ACTIONS, Clip, ModelOfKeys
from server.serving import wait_until

from divcap.data import read_results


def write_lines(folder, *names):
    """Results without videos, which cost the browser nothing to show."""
    return write_results(folder / "r.jsonl", [result(folder / f"{name}.mp4", *RED) for name in names])


def clips_in(results):
    return [Clip([c.text for c in line.captions], line.is_accepted) for line in read_results(results)]


def search(page, words):
    press(page, "/")
    page.keyboard.insert_text(words)
    press(page, "Enter")


def act(page, key, word):
    page.keyboard.press(key)
    if key in ("e", "n"):
        page.keyboard.insert_text(f" {word}")
        page.keyboard.press("Enter")


@pytest.mark.parametrize("seed", range(int(os.environ.get("DIVCAP_KEY_SEEDS", 1))))
def test_random_keys_in_two_tabs_over_a_slow_network_and_a_restart(page, open_review, tmp_path, seed):
    """Each tab first reviews four clips of its own, which the model predicts exactly.

    Then both type into one clip. The order of its captions depends on timing, but not which words it holds.
    """
    draw = random.Random(seed)
    names = [f"{side}{number}" for side in ("left", "right") for number in range(4)]
    server = open_review(results := write_lines(tmp_path, *names, "shared"))
    tabs = [page, page.context.new_page()]
    models = [ModelOfKeys([Clip(list(RED)) for _ in range(4)]) for _ in tabs]
    for tab, side in zip(tabs, ("left", "right"), strict=True):
        visit(tab, server)
        search(tab, side)
    server.latency = 0.2
    shared_words = []

    def own_keys(count):
        for _ in range(count):
            side, key, word = draw.randrange(2), draw.choice(ACTIONS), f"w{draw.getrandbits(32)}"
            act(tabs[side], key, word)
            models[side].press(key, word)

    def shared_keys(count):
        for _ in range(count):
            tab, word = draw.choice(tabs), f"w{draw.getrandbits(32)}"
            press(tab, draw.choice(["1", "2", "3", "t", "Shift+ArrowDown"]))
            act(tab, draw.choice("een"), word)
            shared_words.append(word)

    def restart_during(keys, count):
        keys(count)
        server.loses_answers = True
        keys(count)
        server.stop()
        server.loses_answers = False
        keys(count)
        server.start()
        keys(count)

    restart_during(own_keys, 30)
    for tab in tabs:
        search(tab, "shared")
    restart_during(shared_keys, 4)
    for tab in tabs:
        saved(tab)
    *own, shared = clips_in(results)
    assert server.lost_answers and own == [*models[0].clips, *models[1].clips]
    assert set(" ".join(shared.texts).split()) == {*" ".join(RED).split(), *shared_words}
    for tab in tabs:
        return_to(tab)
        expect(tab.locator("#captions .text")).to_have_text(shared.texts)
        expect(tab.locator("#errors .error")).to_have_count(0)


def test_keys_act_on_the_clip_that_undo_returned_to(page, open_review, tmp_path):
    visit(page, server := open_review(results := write_lines(tmp_path, *"abcde")))
    server.latency = 0.2
    press(page, "2 a u x j  a u a  a u")
    rewrite(page, "Mine")
    saved(page)
    expected = [Clip([RED[0], *RED[2:]]), Clip(RED, True), Clip(["Mine", *RED[1:]]), Clip(RED), Clip(RED)]
    assert clips_in(results) == expected


def test_one_tab_never_conflicts_with_itself_even_while_the_server_is_away(page, open_review, tmp_path):
    visit(page, server := open_review(results := write_lines(tmp_path, *"ab")))
    press(page, "x u a")
    saved(page)
    server.stop()
    press(page, "x u")
    rewrite(page, "Typed alone")
    expect(page.get_by_role("alert")).to_contain_text("Not saved yet")
    server.start()
    saved(page)
    expect(page.get_by_role("alert")).to_be_empty()
    assert clips_in(results) == [Clip(RED, True), Clip(["Typed alone", *RED[1:]])]


def test_words_of_a_tab_that_was_closed_while_the_server_was_away_are_saved_later(
    page, open_review, tmp_path
):
    closed = page.context.new_page()
    visit(closed, server := open_review(results := write_lines(tmp_path, "a")))
    server.stop()
    rewrite(closed, "First")
    press(closed, "n")
    closed.keyboard.insert_text("Never entered")
    closed.on("dialog", lambda dialog: dialog.accept())
    with closed.expect_event("close"):
        closed.close(run_before_unload=True)
    server.start()
    expect(visit(page, server)).to_have_text(["First", *RED[1:], "Never entered"])
    wait_until(lambda: texts_in(results) == [["First", *RED[1:], "Never entered"]])


def test_words_for_a_clip_that_has_left_the_results_are_given_back(page, open_review, tmp_path):
    visit(page, server := open_review(write_lines(tmp_path, *"ab")))
    server.stop()
    rewrite(page, "For a")
    rewrite(page, "For b", "j e")
    results = write_lines(tmp_path, "b")
    server.start()
    expect(page.get_by_role("alert")).to_contain_text("no longer in the results. You wrote “For a”")
    assert texts_in(results) == [["For b", *RED[1:]]]


def test_two_tabs_keep_both_their_edits_and_each_undoes_only_its_own(page, open_review, tmp_path):
    captions = visit(page, open_review(results := write_lines(tmp_path, "a")))
    rewrite(page, "One", "1 e")
    saved(page)
    # A tab that the page opens starts with a copy of its session storage, as a duplicated one does.
    with page.expect_popup() as popup:
        page.evaluate("window.open(location.href)")
    other = popup.value
    expect(other.locator("#captions .text").first).to_have_text("One")
    press(other, "u")
    expect(other.get_by_role("status")).to_have_text("There is nothing of this tab's to undo.")

    press(page, "3 e ControlOrMeta+a")
    rewrite(other, "Two", "2 e")
    rewrite(other, "Theirs", "3 e")
    saved(other)
    page.keyboard.type("Three\n")
    expect(captions).to_have_count(6)
    assert set(captions.all_inner_texts()) == {"One", "Two", "Three", "Theirs", *RED[3:]}
    expect(page.get_by_role("alert")).to_contain_text("Both changes are kept")
    press(page, "u u")
    saved(page)
    # Which of two rival texts comes first depends on whether this tab had heard of the other's yet.
    rivals = [RED[2], "Theirs"]
    assert texts_in(results) in ([[RED[0], "Two", *pair, *RED[3:]]] for pair in (rivals, rivals[::-1]))


def test_an_emptied_caption_a_double_click_and_undo_after_a_reload(page, open_review, tmp_path):
    captions = visit(page, open_review(results := write_lines(tmp_path, "a")))
    page.get_by_role("button", name="Remove").first.dblclick()
    press(page, "e ControlOrMeta+a Backspace Enter")
    expect(page.get_by_role("status")).to_contain_text("The caption was empty, so it is dropped")
    saved(page)
    assert texts_in(results) == [RED[2:]]
    page.reload()
    for button, expected in [("Undo", RED[1:]), ("Redo", RED[2:]), ("Undo", RED[1:]), ("Undo", RED)]:
        click(page, button)
        expect(captions).to_have_text(expected)
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()
    saved(page)
    assert read_results(results) == read_results(results, corrected=False)


def test_the_doubtful_filter_follows_each_sets_bar_and_outlives_reload_and_back(page, open_review, tmp_path):
    bars = {"unchecked": None, "sure": 0.5, "first": 0.7, "second": 0.7, "third": 0.7}
    lines = [result(f"/{name}.mp4", "A dog.", score=0.6, min_score=bar) for name, bar in bars.items()]
    visit(page, open_review(results := write_results(tmp_path / "r.jsonl", lines)))
    expect(page.locator("#marks")).to_have_text(
        "0.70In italics: an unchecked score. It only ranks, and higher is better."
    )
    page.get_by_label("Doubtful", exact=True).check()
    press(page, "a")
    saved(page)
    assert [line.id for line in read_results(results) if line.is_accepted] == ["first"]
    expect(page.locator("#marks")).to_contain_text("it scores under 0.7")
    for leave_and_return in (page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        leave_and_return()
        expect(page.locator(".cell b")).to_have_text(["second.mp4", "third.mp4"])
        expect(page.get_by_label("Doubtful", exact=True)).to_be_checked()
    press(page, "u")
    expect(page.locator("#name")).to_have_text("first.mp4")
    expect(page.locator("#captions .score.low")).to_have_text("0.60")


def test_steering_leaves_the_editor_open_and_clear_only_empties_its_field(page, open_review, fake, tmp_path):
    captions = visit(page, open_review(results := write_batch(tmp_path, 1)))
    for words, status in [("elephant", "Not steered"), ("elephant, lamp", "Steered in part")]:
        expect(captions).to_have_text(RED)
        rewrite(page, words, "s")
        expect(page.get_by_role("status")).to_have_text(f"{status}: 'elephant' was not found in the video.")
    fake.may_answer.clear()
    rewrite(page, "door", "s")
    press(page, "2 e ControlOrMeta+a")
    page.keyboard.type("Half a")
    fake.may_answer.set()
    expect(captions).to_have_text(fresh := sentences("red", topic="door"))
    page.keyboard.type(" sentence\n")
    press(page, "t a")

    fake.is_asked.clear()
    click(page, "Clear")
    expect(page.get_by_label("Captions about")).to_have_value("")
    expect(page.locator("#writing")).to_have_attribute("aria-busy", "false")
    saved(page)
    assert clips_in(results) == [Clip(["Half a sentence", *fresh], True)] and not fake.is_asked.is_set()


def test_on_a_phone_the_video_accept_and_undo_are_in_view_together(page, open_review, tmp_path):
    long = [f"A red wall stands in a long room, and nothing else happens for {n} seconds." for n in range(8)]
    videos = [write_colours(tmp_path / f"{number}.webm", "red", seed=number) for number in range(4)]
    lines = [replace(result_for(video, "red"), captions=result(video, *long).captions) for video in videos]
    page.set_viewport_size({"width": 390, "height": 720})
    captions = visit(page, open_review(write_results(tmp_path / "r.jsonl", lines)))
    for number in range(3):
        expect(page.locator("#name")).to_have_text(f"{number}.webm")
        expect(captions.first).to_be_in_viewport(ratio=1)
        captions.last.click()
        for control in ("#player", "#accept", "#undo", "#name"):
            expect(page.locator(control)).to_be_in_viewport(ratio=1)
        size = page.get_by_role("button", name="Remove").bounding_box()
        assert min(size["width"], size["height"]) >= 44
        page.locator("#accept").click()
    click(page, "Clips")
    page.locator(".cell").first.click()
    expect(page.locator("#facts")).to_contain_text("accepted")
    expect(page.locator("#player")).to_be_in_viewport(ratio=1)
