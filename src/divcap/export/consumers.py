"""The forms that trainers, data set loaders and scorers read."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from divcap.export.common import captioned, name_of, one_line, utf8
from divcap.results import CaptionSet

_LLAVA_QUESTION = "<video>\nDescribe this video."
_MEDIA_TAG = re.compile("<(video|image|audio)>")


def write_best_caption(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    """musubi-tuner reads the whole file as one caption."""
    return (utf8(one_line(result.captions[0].text) + "\n") for result in captioned(results))


def write_caption_lines(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    """OneTrainer draws one line each epoch."""
    return (utf8(one_line(c.text) + "\n") for result in captioned(results) for c in result.captions)


def write_musubi_jsonl(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    for result in captioned(results):
        yield f"{json.dumps({'video_path': name_of(result), 'caption': result.captions[0].text})}\n".encode()


def write_diffusion_pipe(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    """ASCII only, as diffusion-pipe opens the file in the system's encoding."""
    entries = (
        f"{json.dumps(Path(name_of(result)).name)}: {json.dumps([c.text for c in result.captions])}"
        for result in captioned(results)
    )
    return _json_collection("{", entries, "}")


def write_videofolder(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    for result in captioned(results):
        texts = [caption.text for caption in result.captions]
        row = {"file_name": Path(os.path.relpath(name_of(result), folder)).as_posix(), "text": texts[0]}
        times = {} if result.scene is None else {"start": result.start, "end": result.end}
        yield f"{json.dumps(row | {'captions': texts} | times)}\n".encode()


def write_llava(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    """A conversation for each caption, as VLMs are fine-tuned. `video` is the path from the file's folder."""

    def entries() -> Iterator[str]:
        for result in captioned(results):
            video = Path(os.path.relpath(name_of(result), folder)).as_posix()
            for number, caption in enumerate(result.captions, 1):
                # Trainers put a video's frames wherever they find its tag.
                answer = _MEDIA_TAG.sub("\uff1c\\1\uff1e", caption.text)
                turns = [{"from": "human", "value": _LLAVA_QUESTION}, {"from": "gpt", "value": answer}]
                yield json.dumps({"id": f"{video}#{number}", "video": video, "conversations": turns})

    return _json_collection("[", entries(), "]")


def write_coco(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    """The COCO scorers take exactly one caption for each id."""
    entries = (
        json.dumps({"image_id": _coco_id(r), "caption": r.captions[0].text}) for r in results if r.captions
    )
    return _json_collection("[", entries, "]")


def _coco_id(result: CaptionSet) -> str | int:
    """COCO's own ids are numbers, and pycocotools does not take "42" for 42. "042" is another name."""
    if result.scene is not None:
        return f"{result.id}#{result.scene}"
    return int(result.id) if re.fullmatch("0|[1-9][0-9]{0,18}", result.id) else result.id


def _json_collection(opening: str, entries: Iterable[str], closing: str) -> Iterator[bytes]:
    yield opening.encode()
    for number, entry in enumerate(entries):
        yield f"{',' if number else ''}\n  {entry}".encode()
    yield f"\n{closing}\n".encode()
