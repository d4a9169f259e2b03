"""XMP sidecars: a description and keywords for asset managers, and markers for scenes and speech."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from divcap.errors import UsageError
from divcap.export.common import captioned, name_of, one_line
from divcap.export.editors.timecodes import frame_range, is_drop_frame, rate_of
from divcap.results import CaptionSet

_NAMESPACES = {
    "xmlns:x": "adobe:ns:meta/",
    "xmlns:rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xmlns:dc": "http://purl.org/dc/elements/1.1/",
    "xmlns:digiKam": "http://www.digikam.org/ns/1.0/",
    "xmlns:lr": "http://ns.adobe.com/lightroom/1.0/",
    "xmlns:xmpDM": "http://ns.adobe.com/xmp/1.0/DynamicMedia/",
}
_TIME_FORMATS = {
    "24000/1001": "23976",
    "30000/1001": "2997{}Drop",
    "60000/1001": "5994{}Drop",
    **{rate: rate for rate in ("24", "25", "30", "50", "60")},
}
# Immich reads only the last two, in which "/" and "|" part the levels of a tag.
_KEYWORD_LISTS = {"dc:subject": "Bag", "digiKam:TagsList": "Seq", "lr:hierarchicalSubject": "Bag"}
_STRUCT = {"rdf:parseType": "Resource"}
_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_SEAL = re.compile(rb'x:xmptk="divcap ?([0-9a-f]*)"')
_LARGEST_OWN = 64 << 20


def write_xmp(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    scenes = sorted(
        (result for result in results if result.error is None), key=lambda result: result.start or 0
    )
    if len({name_of(scene) for scene in scenes}) > 1:
        raise UsageError("an XMP sidecar holds one video, but these results have several")
    root = Element("x:xmpmeta", _NAMESPACES | {"x:xmptk": "divcap"})
    about = SubElement(SubElement(root, "rdf:RDF"), "rdf:Description", {"rdf:about": ""})
    if described := list(captioned(scenes)):
        _add_description(about, described)
        _add_keywords(about, described)
    if scenes and scenes[0].frame_rate:
        _add_timing(about, scenes[0])
        _add_markers(about, scenes)
    indent(root)
    yield sealed(tostring(root, encoding="unicode").encode() + b"\n")


def is_untouched(file: Path) -> bool:
    """Whether divcap wrote the file and nothing has changed it since, as a rating or a keyword would."""
    try:
        return file.stat().st_size <= _LARGEST_OWN and sealed(content := file.read_bytes()) == content != b""
    except OSError:
        return False


def sealed(content: bytes) -> bytes:
    """`content` with its own hash in the name of the toolkit, or nothing if that is not divcap."""
    bare, count = _SEAL.subn(b'x:xmptk="divcap"', content, 1)
    seal = f'x:xmptk="divcap {hashlib.sha256(bare).hexdigest()[:16]}"'.encode()
    return _SEAL.sub(seal, bare, 1) if count else b""


def _add_description(about: Element, scenes: list[CaptionSet]) -> None:
    texts = dict.fromkeys(scene.captions[0].text.strip().removesuffix(".") for scene in scenes)
    description = scenes[0].captions[0].text if len(texts) == 1 else "".join(f"{text}. " for text in texts)
    _add(_list(about, "dc:description", "Alt"), "rdf:li", description).set("xml:lang", "x-default")


def _add_keywords(about: Element, scenes: list[CaptionSet]) -> None:
    """Those that the captions name. The video's likeliest concepts include guesses that no caption kept."""
    concepts = (concept for scene in scenes for caption in scene.captions for concept in caption.concepts)
    if not (names := dict.fromkeys(re.sub("[/|]", " ", concept.name) for concept in concepts)):
        return
    for tag, kind in _KEYWORD_LISTS.items():
        keywords = _list(about, tag, kind)
        for name in names:
            _add(keywords, "rdf:li", name)


def _add_timing(about: Element, result: CaptionSet) -> None:
    rate = rate_of(result)
    _add(about, "xmpDM:videoFrameRate", f"{float(rate):.8g}")
    if result.timecode and (name := _TIME_FORMATS.get(str(rate))):
        drops = is_drop_frame(result)
        start = SubElement(about, "xmpDM:startTimecode", _STRUCT)
        _add(start, "xmpDM:timeFormat", name.format("" if drops else "Non") + "Timecode")
        _add(start, "xmpDM:timeValue", re.sub("[:;]", ";" if drops else ":", result.timecode))


def _add_markers(about: Element, scenes: list[CaptionSet]) -> None:
    shown = [(scene.start, scene.end, scene.captions[0].text) for scene in captioned(scenes)]
    spoken = [(said.start, said.end, said.text) for scene in scenes for said in scene.speech or ()]
    tracks = _list(about, "xmpDM:Tracks", "Bag")
    for kind, spans in (("Comment", shown), ("Speech", spoken)):
        if not spans:
            continue
        track = SubElement(tracks, "rdf:li", _STRUCT)
        _add(track, "xmpDM:trackName", kind)
        _add(track, "xmpDM:trackType", kind)
        _add(track, "xmpDM:frameRate", "f" + str(rate_of(scenes[0])).replace("/", "s"))
        markers = _list(track, "xmpDM:markers", "Seq")
        for start, end, text in dict.fromkeys(spans):
            marker = SubElement(markers, "rdf:li", _STRUCT)
            frame, count = frame_range(scenes[0], start, end)
            for tag, value in [("startTime", frame), ("duration", count), ("name", text)]:
                _add(marker, f"xmpDM:{tag}", str(value))


def _list(parent: Element, tag: str, kind: str) -> Element:
    return SubElement(SubElement(parent, tag), f"rdf:{kind}")


def _add(parent: Element, tag: str, text: str) -> Element:
    child = SubElement(parent, tag)
    child.text = _NOT_IN_XML.sub("\ufffd", one_line(text))
    return child
