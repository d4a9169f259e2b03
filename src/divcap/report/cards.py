"""The HTML of one video or scene. Every text from a file goes through `escape` here."""

import html
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files

from divcap.report.entries import Entry, Strip, dropped_because, file_name, speech_of, video_of
from divcap.report.legend import Mark
from divcap.report.words import split_at_concepts
from divcap.results import Caption, CaptionSet, Concept

SHOWN_CONCEPTS = 10


def asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def escape(text: str) -> str:
    """The bytes of a file name that is not UTF-8 are shown as escapes."""
    return html.escape(text.encode(errors="backslashreplace").decode())


def clock(seconds: float) -> str:
    """`m:ss.s`, or `h:mm:ss.s` from an hour on."""
    minutes, tenths = divmod(round(min(max(seconds, 0), 1e9) * 10), 600)
    head = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{head}:{tenths / 10:04.1f}"


def notebook_html(result: CaptionSet) -> str:
    """A caption set as a report shows it. It has no script and reads no video."""
    body = card(Entry(video_of(result), {0: result}))
    return f'<style>{asset("cards.css")}</style><div class="divcap">{body}</div>'


def legend_html(marks: Iterable[Mark]) -> str:
    rows = []
    for mark in marks:
        value = f' value="{mark.sample}"' if mark.tag == "meter" else ""
        sample = f'<{mark.tag} class="{mark.style}"{value}>{mark.sample}</{mark.tag}>'
        rows.append(f"<div><dt>{sample}</dt><dd>{escape(mark.meaning)}</dd></div>")
    return f'<dl class="legend" aria-label="What the marks mean">{"".join(rows)}</dl>'


def card(entry: Entry, labels: Sequence[str] = ("",)) -> str:
    """`labels` name the result files, each of which gets a column."""
    parts = [_header(entry.first)]
    if entry.strip:
        parts.append(_figure(entry.strip))
    if entry.why_no_strip:
        parts.append(f'<p class="faint">No frames: {escape(entry.why_no_strip)}.</p>')
    columns = []
    for side, label in enumerate(labels):
        heading = f"<h3>{escape(label)}</h3>" if len(labels) > 1 else ""
        body = _column(entry.results.get(side), entry.scores.get(side, {}))
        columns.append(f"<section>{heading}{body}</section>")
    parts.append(f'<div class="columns">{"".join(columns)}</div>')
    parts.append(_references(entry.references))
    return f'<article class="card">{"".join(parts)}</article>'


def _header(result: CaptionSet) -> str:
    name = file_name(result)
    facts = [] if result.scene is None else [f"scene {result.scene}"]
    if result.start is not None and result.end is not None:
        facts.append(f"{clock(result.start)} to {clock(result.end)}")
    if result.path and result.path != name:
        facts.append(f"<bdi>{escape(result.path.removesuffix(name))}</bdi>")
    return f'<header><h2>{escape(name)}</h2><p class="faint">{" · ".join(facts)}</p></header>'


def _figure(strip: Strip) -> str:
    times = "".join(f"<span>{clock(time)}</span>" for time in strip.times)
    return (
        f'<figure><img alt="Frames of the video" width="{strip.width}" height="{strip.height}" '
        f'src="data:image/webp;base64,{b64encode(strip.image).decode()}">'
        f"<figcaption>{times}</figcaption></figure>"
    )


def _column(result: CaptionSet | None, scores: Mapping[str, float]) -> str:
    if result is None:
        return '<p class="faint">Not in this file.</p>'
    if result.error is not None:
        return f'<p class="error">Failed: {escape(result.error)}</p>'
    if reason := dropped_because(result):
        return f'<p class="warning">Dropped from the set: {escape(reason)}</p>'
    parts = []
    if (review := result.extra.get("review")) in ("accepted", "edited"):
        parts.append(f'<p class="faint">{review.capitalize()} in review</p>')
    parts += [f'<p class="warning">{escape(warning)}</p>' for warning in result.warnings]
    if result.is_uncalibrated:
        parts.append('<p class="faint">These scores are uncalibrated: they are not probabilities.</p>')
    if scores:
        cells = "".join(f"<div><dt>{name}</dt><dd>{value:.1f}</dd></div>" for name, value in scores.items())
        parts.append(f'<dl class="scores">{cells}</dl>')
    captions = "".join(_caption(caption, result) for caption in result.captions)
    concepts = _concepts(result.concepts[:SHOWN_CONCEPTS])
    parts.append(f'<div class="set"><ol class="captions">{captions}</ol>{concepts}</div>')
    if said := speech_of(result):
        parts.append(f'<p class="speech"><b>Said:</b> {escape(said)}</p>')
    return "".join(parts)


def _caption(caption: Caption, result: CaptionSet) -> str:
    clause = None if result.is_accepted else caption.doubtful
    parts = [_score(caption, result), f'<span class="text">{_with_marks(caption, clause)}</span>']
    if caption.slot_concepts:
        names = ", ".join(escape(concept.name) for concept in caption.slot_concepts)
        parts.append(f'<small class="slot">Slot: {names}</small>')
    return f"<li>{''.join(parts)}</li>"


def _score(caption: Caption, result: CaptionSet) -> str:
    if caption.is_typed:
        return '<span class="score">mine</span>'
    style = "score"
    if result.min_score is None:
        style = "score unchecked"
    elif result.is_doubtful(caption):
        style = "score low"
    return f'<span class="{style}">{caption.score:.2f}</span>'


def _with_marks(caption: Caption, clause: str | None) -> str:
    """The text with its concepts highlighted and `clause` underlined."""

    def highlighted(text: str) -> str:
        return "".join(
            f'<mark title="{escape(concept.name)}: {concept.probability:.0%}">{escape(piece)}</mark>'
            if concept
            else escape(piece)
            for piece, concept in split_at_concepts(replace(caption, text=text))
        )

    found = re.search(re.escape(clause), caption.text, re.IGNORECASE) if clause else None
    if found is None:
        return highlighted(caption.text)
    before = highlighted(caption.text[: found.start()])
    after = highlighted(caption.text[found.end() :])
    return f'{before}<u class="doubtful">{highlighted(found[0])}</u>{after}'


def _concepts(concepts: Iterable[Concept]) -> str:
    items = "".join(
        f'<li class="concept"><span>{escape(concept.name)}</span>'
        f'<meter aria-hidden="true" value="{concept.probability:.2f}"></meter>'
        f"<small>{concept.probability:.0%}</small></li>"
        for concept in concepts
    )
    if not items:
        return ""
    return f'<ul class="concepts" aria-label="Concept probabilities">{items}</ul>'


def _references(captions: Sequence[str]) -> str:
    if not captions:
        return ""
    items = "".join(f"<li>{escape(caption)}</li>" for caption in captions)
    return (
        f'<details class="references"><summary>Human captions ({len(captions)}): '
        f"<q>{escape(captions[0])}</q></summary><ul>{items}</ul></details>"
    )
