import csv
import re
import shutil
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest
from clips import write_video
from footage import loud_span, textured, write_with_tone

from divcap.data import read_results
from divcap.errors import UsageError
from divcap.pretrained.speech import listener
from divcap.pretrained.speech.transcriber import Transcriber
from divcap.pretrained.speech.whisper import Whisper
from divcap.results import Utterance

RATE = 8000


class HearingTones:
    """Stands in for both Whisper and the transcriber. It hears a tone on any channel."""

    fingerprint, rate = "tones", RATE

    def __init__(self, name, language):
        self.language = language

    def transcribe(self, pieces, start):
        sound = np.abs(np.concatenate(list(pieces), axis=1)).max(axis=0)
        if sound.max() > 0.1:
            first, last = loud_span(sound, RATE)
            yield Utterance(round(start + first, 1), round(start + last, 1), "<beep> & beep", self.language)


def write_tracks(path, *tracks):
    """Each track is a layout's name, and the channel and second of its tone, or None for silence."""
    with av.open(str(path), "w") as file:
        video = file.add_stream("ffv1", 1, width=16, height=16)
        streams = [file.add_stream("pcm_s16le", RATE, layout=layout) for layout, _ in tracks]
        file.mux(video.encode(av.VideoFrame(16, 16)) + video.encode())
        for stream, (layout, tone) in zip(streams, tracks, strict=True):
            samples = np.zeros((4, RATE, stream.channels), np.int16)
            if tone:
                samples[tone[1], :, tone[0]] = 16_000 * np.cos(np.arange(RATE))
            block = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", layout)
            block.sample_rate, block.pts = RATE, 0
            file.mux(stream.encode(block))


@pytest.fixture
def tones(monkeypatch, fake_model, tmp_path):
    """The tone sounds in the second scene, and the picture starts half a second after the sound."""
    monkeypatch.setattr(listener, "Whisper", HearingTones)
    monkeypatch.setattr(listener, "Transcriber", HearingTones)
    write_with_tone(tmp_path / "a.mkv", textured(1) + textured(2), (2.2, 2.8), 3.5, picture_starts=0.5)
    write_video(tmp_path / "mute.mp4", textured(1))


def test_speech_stays_apart_from_captions_and_gets_subtitles_of_its_own(divcap, tones):
    assert divcap("caption", ".", "--scenes", "--speech", "-o", "r.jsonl").status == 0
    assert [r.speech for r in read_results("r.jsonl")] == [(), (Utterance(1.7, 2.3, "<beep> & beep"),), ()]
    for name in ("vtt", "speech-vtt"):
        run = divcap("convert", "r.jsonl", "--format", name)
    assert "no speech, and so no subtitles, for 1" in run.err and not Path("mute.speech.vtt").exists()
    cue = "00:00:02.200 --> 00:00:02.800\n&lt;beep&gt; &amp; beep"
    assert Path("a.speech.vtt").read_text() == f"WEBVTT\n\n{cue}\n\n"
    assert "beep" not in Path("a.vtt").read_text()
    assert "said  00:00:01.700  <beep> & beep" in divcap("convert", "r.jsonl").out
    assert "other settings" in divcap("caption", ".", "--scenes", "-o", "r.jsonl").err


def test_a_format_is_never_given_speech_that_it_would_lose(divcap, tones):
    assert divcap("caption", "a.mkv", "--format", "speech-srt", "-o", "talk.srt").status == 0
    assert "00:00:02,200 --> 00:00:02,800" in Path("talk.srt").read_text()
    run = divcap("caption", "a.mkv", "--speech", "--format", "vtt")
    assert run.status == 2 and "speech-vtt" in run.err
    divcap("caption", "a.mkv", "-o", "r.jsonl")
    assert "holds no speech" in divcap("convert", "r.jsonl", "-o", "a.speech.vtt").err


@pytest.mark.parametrize(
    ("tracks", "options", "starts"),
    [
        ([("stereo", None), ("mono", (0, 1))], (), [1]),
        ([("7.1", (3, 2))], (), [2]),
        ([("mono", (0, 3)), ("mono", (0, 0)), ("stereo", (1, 3))], (), [0, 3]),
        ([("mono", (0, 3)), ("mono", (0, 0))], ("--audio-track", "2"), [0]),
        ([("mono", (0, 3))], ("--audio-track", "2"), []),
    ],
)
def test_a_voice_on_any_track_or_channel_is_heard_once(divcap, tones, tmp_path, tracks, options, starts):
    write_tracks(tmp_path / "tracks.mkv", *tracks)
    divcap("caption", "tracks.mkv", "--speech", *options, "-o", "r.jsonl")
    (result,) = read_results("r.jsonl")
    assert [said.start for said in result.speech] == starts
    assert ("no sound track 2" in " ".join(result.warnings)) == (not starts)


def test_a_dub_is_dropped_and_a_second_speaker_is_kept():
    earlier = [Utterance(0, 4, "Today we walk to the market.", "en")]
    assert not listener._is_new(Utterance(1, 5, "Heute gehen wir zum Markt.", "de"), earlier)
    assert not listener._is_new(Utterance(0, 3, "today we walked to the market", "en"), earlier)
    assert listener._is_new(Utterance(1, 5, "And that is where the level ends.", "en"), earlier)


def test_a_named_language_is_recorded_and_is_another_setting(divcap, tones):
    assert divcap("caption", "a.mkv", "--language", "de", "-o", "r.jsonl").status == 0
    assert read_results("r.jsonl")[0].speech[0].language == "de"
    assert "other settings" in divcap("caption", "a.mkv", "--speech", "-o", "r.jsonl").err


def test_tables_and_sidecars_hold_speech(divcap, tones):
    rows = csv.DictReader(divcap("caption", "a.mkv", "--speech", "--format", "csv").out.splitlines())
    assert {row["speech"] for row in rows} == {"<beep> & beep"}
    divcap("caption", "a.mkv", "--speech", "-o", "talk.xmp")
    assert "&lt;beep&gt; &amp; beep" in Path("talk.xmp").read_text()


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_whisper_writes_each_part_in_its_own_language(real_data, tmp_path):
    whisper, pieces = Whisper("openai/whisper-base"), []
    for voice, text in [
        ("en", "Today we walk from the harbour to the old market."),
        ("de", "Heute gehen wir vom Hafen zum alten Markt."),
    ]:
        subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "-w", tmp_path / "a.wav", text], check=True)
        resampler = av.AudioResampler("flt", "mono", whisper.rate)
        with av.open(tmp_path / "a.wav") as file:
            pieces += [block.to_ndarray() for frame in file.decode() for block in resampler.resample(frame)]
    english, german = Transcriber(whisper).transcribe(pieces)
    assert (english.language, german.language) == ("en", "de")
    assert "old market" in english.text and "vom Hafen" in german.text
    assert whisper.language_code("German") == whisper.language_code("de-AT") == "de"
    with pytest.raises(UsageError, match="no language 'xx'"):
        Transcriber(whisper, "xx")


def test_whisper_hears_a_narrator_and_no_words_in_music(divcap, fake_model, real_data):
    talk, music = (real_data / "everyday" / name for name in ("speech/w3c_keyboard", "edits/clay_advert"))
    assert divcap("caption", f"{talk}.mp4", f"{music}.mp4", "--speech", "-o", "r.jsonl").status == 0
    heard = {result.id: result.speech for result in read_results("r.jsonl")}
    assert heard["clay_advert"] == ()
    texts = (" ".join(said.text for said in heard["w3c_keyboard"]), Path(f"{talk}.vtt").read_text()[6:])
    ours, true = (re.findall(r"[a-z']+", text.lower()) for text in texts)
    edits = list(range(len(true) + 1))
    for row, word in enumerate(ours, 1):
        above, edits = edits, [row]
        for column, right in enumerate(true):
            edits.append(min(above[column] + (word != right), above[column + 1] + 1, edits[-1] + 1))
    assert edits[-1] / len(true) < 0.1
    (mouse,) = (said for said in heard["w3c_keyboard"] if "mouse" in said.text)
    assert 3 < mouse.start < 7 < mouse.end < 11
