import re
import runpy

import pytest
from manual import PAGES, ROOT


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_relative_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_code_that_the_papers_page_names_is_in_the_file_that_it_links():
    page = ROOT / "docs" / "papers.md"
    links = re.findall(r"\[`([\w.]+)(?<!\.py)`\]\((\S+\.py)\)", prose(page))
    assert len(links) >= 7
    for name, file in links:
        source = (page.parent / file).read_text(encoding="utf-8")
        for part in name.split("."):
            assert re.search(rf"\b(class|def) {part}\b", source), name


def test_the_command_reference_is_what_the_commands_generate():
    script = runpy.run_path(str(ROOT / "scripts/make_command_reference.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert script["page"]() == written, "run scripts/make_command_reference.py"
