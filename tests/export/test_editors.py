import json
import shutil
import subprocess
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import opentimelineio as otio
import pytest
from clips import write_video
from footage import textured, write_with_tone
from report.result_files import result, write_results

from divcap.results import Utterance
from divcap.video import FrameSpec
from divcap.video.decode.sampling import sample_frames

TEXT = 'a <b>dog</b> & "é" runs\n001 AX V C'


@pytest.mark.parametrize(
    ("rate", "timecode"),
    [
        ("24000/1001", "01:00:00:00"),
        ("25", "10:00:00:00"),
        ("30000/1001", "01:00:00;00"),
        ("30000/1001", "01:00:59;20"),
        ("30000/1001", "01:00:00:00"),
    ],
)
def test_scenes_read_back_on_their_frames(divcap, fake_model, tmp_path, rate, timecode):
    frames, rate = textured(1, 17) + textured(2, 19), Fraction(rate)
    write_video(
        tmp_path / "a b.mov", frames, fps=rate, prepare=lambda s: s.metadata.update(timecode=timecode)
    )
    divcap("caption", "a b.mov", "--scenes", "-o", "r.jsonl")
    zero = otio.opentime.from_timecode(timecode, float(rate)).value
    for name, options in [("r.otio", {}), ("r.edl", {"rate": float(rate)})]:
        assert divcap(*CONVERT, "r.jsonl", "-o", name).status == 0
        clips = list(otio.adapters.read_from_file(name, **options).find_clips())
        spans = [(clip.source_range.start_time.value - zero, clip.duration().value) for clip in clips]
        assert spans == [(0, 17), (17, 19)] and clips[0].duration().rate == float(rate)
        # The EDL adapter writes drop-frame markers, but does not read them.
        if name == "r.otio" or ";" not in timecode:
            origin = zero if name == "r.otio" else 0
            assert [clip.markers[0].marked_range.start_time.value - origin for clip in clips] == [0, 17]
        assert clips[1].media_reference.target_url == (tmp_path / "a b.mov").as_uri()
    _, kind, _, event, *_ = Path("r.edl").read_text().splitlines()
    assert kind == ("FCM: DROP FRAME" if ";" in timecode else "FCM: NON-DROP FRAME")
    assert (
        event.split()[4] == timecode and f"* LOC: 00:00:00{timecode[8]}17 GREEN" in Path("r.edl").read_text()
    )


# These results have no video files.
CONVERT = ("convert", "--include-missing")


def scenes(path="/a.mov", rate="30000/1001"):
    facts = {"frame_rate": rate, "timecode": "01:00:00;00", "concepts": {"dog": 0.9}}
    said = (Utterance(1.001, 2.002, "Hello."),)
    return [
        result(path, TEXT, "other", scene=0, start=0.0, end=1.001, **facts),
        result(path, "A cat sits.", scene=1, start=1.001, end=3.003, speech=said, **facts),
    ]


def test_a_caption_stays_one_marker(divcap, tmp_path):
    write_results(tmp_path / "r.jsonl", scenes(rate="25"))
    for name, adapter, case in [("otio", "otio_json", str), ("edl", "cmx_3600", str.upper)]:
        options = {"rate": 25} if name == "edl" else {}
        timeline = otio.adapters.read_from_string(
            divcap(*CONVERT, "r.jsonl", "--format", name).out, adapter, **options
        )
        markers = [marker.name for clip in timeline.video_tracks()[0] for marker in clip.markers]
        assert markers == [case(TEXT.replace("\n", " ")), case("A cat sits."), case("Said: Hello.")]


def test_sound_lies_under_the_pictures_that_have_any(divcap, fake_model, tmp_path):
    write_video(tmp_path / "a.mp4", textured(1, 10), fps=10)
    write_with_tone(tmp_path / "b.mkv", textured(1, 10) + textured(2, 20), (0, 1), 3)
    divcap("caption", ".", "--scenes", "-o", "r.jsonl")
    pictures, sound = otio.adapters.read_from_string(
        divcap(*CONVERT, "r.jsonl", "--format", "otio").out
    ).tracks
    assert sound.kind == "Audio" and [item.schema_name() for item in sound] == ["Gap", "Clip", "Clip"]
    assert [item.source_range for item in sound] == [clip.source_range for clip in pictures]
    assert [clip.available_range().duration.value for clip in pictures] == [10, 30, 30]


def test_an_edl_names_each_event_s_channels(divcap, tmp_path):
    results = [result(f"/{n}.mov", "A dog.", frame_rate="25", sound_channels=n) for n in (0, 1, 2, 6, None)]
    text = divcap(*CONVERT, write_results(tmp_path / "r.jsonl", results), "--format", "edl").out
    assert [line.split()[2] for line in text.splitlines() if line[:1] == "0"] == ["V", "B", *["AA/V"] * 3]
    tracks = otio.adapters.read_from_string(text, "cmx_3600", rate=25).tracks
    assert {track.name: len(list(track.find_clips())) for track in tracks} == {"V": 5, "A1": 4, "A2": 3}


def test_kdenlive_finds_captions_and_speech_in_comments_each_on_its_own_frame(divcap, tmp_path):
    results = [replace(scenes()[1], video_seconds=10.01), *scenes("/b.mov")]
    run = divcap(*CONVERT, write_results(tmp_path / "r.jsonl", results), "--format", "otio")
    timeline = otio.adapters.read_from_string(run.out)
    clip = timeline.tracks[0][0]
    assert [marker.comment for marker in clip.markers] == ["A cat sits.", "Said: Hello."]
    assert (clip.available_range().start_time.value, clip.available_range().duration.value) == (107892, 300)
    guides = {guide.marked_range.start_time.value: guide.comment for guide in timeline.tracks.markers}
    assert list(guides) == [0, 1, 60, 90, 91] and guides[60] == TEXT.replace("\n", " ") + "\nother"


def test_only_the_video_whose_rate_varies_gets_a_warning(divcap, fake_model, tmp_path):
    write_video(tmp_path / "steady.mp4", textured(1, 20), fps=10)
    write_video(tmp_path / "phone.mp4", textured(1, 20), times=[n / 10 + (n > 9) for n in range(20)])
    divcap("caption", ".", "-o", "r.jsonl")
    warning = divcap(*CONVERT, "r.jsonl", "-o", "r.otio").err
    assert "phone.mp4 has a variable frame rate" in warning and "steady" not in warning


@pytest.mark.parametrize("name", ["long.mp4", "long.mkv"])
@pytest.mark.parametrize("varies", [True, None])
def test_a_varying_rate_is_found_without_reading_all_of_a_long_video(tmp_path, monkeypatch, name, varies):
    monkeypatch.setattr("divcap.video.decode.timeline._SCANNED_SECONDS", 1)
    times = [n / 10 + (n // 10 * 0.3 if varies else 0) for n in range(120)]
    video = write_video(tmp_path / name, textured(1, 120), times=times)
    assert sample_frames(video, FrameSpec(1, 8, 8)).timing.rate_varies is varies


@pytest.mark.parametrize(
    ("results", "message"),
    [
        (scenes() + scenes("/b.mov", "25"), "29.97 drop-frame, 25; use --format otio"),
        (scenes(rate="15"), "no timecode for 15 frames"),
        (scenes() * 500, "an EDL holds 999 events, not 1,000"),
        (scenes(rate=None), "a.mov: its result has no frame rate"),
    ],
)
def test_what_an_edl_cannot_place_is_refused(divcap, tmp_path, results, message):
    results = [replace(each, scene=number) for number, each in enumerate(results)]
    run = divcap(*CONVERT, write_results(tmp_path / "r.jsonl", results), "-o", "r.edl")
    assert run.status and message in run.err and not Path("r.edl").exists()


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_exiftool_reads_the_sidecar(divcap, tmp_path):
    divcap(*CONVERT, write_results(tmp_path / "r.jsonl", scenes(tmp_path / "a.mov")), "--format", "xmp")
    (tags,) = json.loads(subprocess.check_output(["exiftool", "-j", "-struct", "-n", "a.mov.xmp"]))
    assert tags["Description"] == TEXT.replace("\n", " ") + ". A cat sits." and tags["Subject"] == ["dog"]
    assert tags["StartTimecode"] == {"TimeFormat": "2997DropTimecode", "TimeValue": "01;00;00;00"}
    assert tags["TagsList"] == tags["HierarchicalSubject"] == ["dog"]
    track, speech = tags["Tracks"]
    assert speech["Markers"] == [{"StartTime": 30, "Duration": 30, "Name": "Hello."}]
    assert track["FrameRate"] == "f30000s1001" and "Warning" not in tags
    assert [(marker["StartTime"], marker["Duration"]) for marker in track["Markers"]] == [(0, 30), (30, 60)]


@pytest.mark.parametrize("output", [(), ("-o", "a.mov.xmp")])
def test_only_our_own_untouched_sidecar_is_replaced(divcap, tmp_path, output):
    write_results(tmp_path / "r.jsonl", scenes(tmp_path / "a.mov"))
    call, sidecar = (*CONVERT, "r.jsonl", "--format", "xmp", "--overwrite", *output), tmp_path / "a.mov.xmp"
    divcap(*call)
    assert divcap(*call, "--prefix", "ohwx").status == 0 and "ohwx" in sidecar.read_text()
    rated = sidecar.read_text().replace("<dc:subject>", "<xmp:Rating>5</xmp:Rating><dc:subject>")
    for theirs in (rated, '<x:xmpmeta x:xmptk="Adobe XMP Core"/>', ""):
        sidecar.write_text(theirs)
        run = divcap(*call)
        assert run.status == 1 and "another program" in run.err and sidecar.read_text() == theirs


SPECIMEN = Path(__file__).parents[1] / "specimens/2/sidecars/IMG_0001.xmp"


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_our_earlier_sidecar_is_moved_away_from_the_photo_and_gains_tags(divcap, fake_model, tmp_path):
    write_video(tmp_path / "IMG_0001.mov", textured(1))
    (tmp_path / "IMG_0001.jpg").touch()
    shutil.copy(SPECIMEN, tmp_path)
    assert divcap("caption", "IMG_0001.mov", "--format", "xmp").status == 0
    assert [file.name for file in tmp_path.glob("*.xmp")] == ["IMG_0001.mov.xmp"]
    (tags,) = json.loads(subprocess.check_output(["exiftool", "-j", "-struct", "IMG_0001.mov.xmp"]))
    assert (tags["Description"], tags["TagsList"]) == ("A wolf walks.", ["wolf", "walk"])
    assert divcap("caption", "IMG_0001.mov", "--format", "xmp", "--overwrite").status == 0


@pytest.mark.parametrize(("edit", "others"), [(b"<!-- rated -->", []), (b"", ["IMG_0001.mp4"])])
def test_an_earlier_sidecar_stays_if_it_was_edited_or_may_be_another_s(
    divcap, fake_model, tmp_path, edit, others
):
    for name in ["IMG_0001.mov", *others]:
        write_video(tmp_path / name, textured(1))
    (tmp_path / "IMG_0001.xmp").write_bytes(content := SPECIMEN.read_bytes() + edit)
    run = divcap("caption", "IMG_0001.mov", "--format", "xmp")
    assert "IMG_0001.xmp" in run.err and (tmp_path / "IMG_0001.xmp").read_bytes() == content
    assert "wolf" not in (tmp_path / "IMG_0001.mov.xmp").read_text()
