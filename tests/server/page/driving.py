"""What a person does on the review page, in the tests' words."""

from report.browsing import expect
from server.fakes import sentences

RED = sentences("red")
BLUE = sentences("blue")


def visit(page, server):
    """Returns the captions on screen."""
    page.goto(server.address)
    expect(page.locator("main")).to_be_visible()
    return page.locator("#captions .text")


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def rewrite(page, text, keys="e"):
    press(page, f"{keys} ControlOrMeta+a")
    page.keyboard.insert_text(text)
    press(page, "Enter")


def saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")


def return_to(page):
    """As when a person comes back to the tab, which makes it catch up at once."""
    page.evaluate("dispatchEvent(new Event('focus'))")


def click(page, name):
    page.get_by_role("button", name=name).first.click()


def choose_files(page, *paths):
    page.get_by_label("Choose videos").set_input_files(paths)


def add(page, *paths):
    choose_files(page, *paths)
    expect(page.get_by_role("status")).to_have_text(f"Captioned {paths[-1].name}.")


def ask_for_download(page, form, scope="All videos", only_mine=False):
    page.locator("#open-download").dispatch_event("click")
    page.get_by_label("Format").select_option(form)
    page.locator("#scope").select_option(label=scope)
    page.get_by_label("Only my captions").set_checked(only_mine)
    page.get_by_role("button", name="Save file").press("Enter")


def download(page, *choices, **more):
    with page.expect_download() as event:
        ask_for_download(page, *choices, **more)
    return event.value
