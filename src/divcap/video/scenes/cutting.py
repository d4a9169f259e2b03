"""Writing stretches of a video as H.264 MP4 files: upright, at a constant rate and with their sound."""

from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from divcap.errors import VideoError
from divcap.video.decode.sampling import Video, open_video, thread_counts
from divcap.video.decode.sound import Sound, open_sound
from divcap.video.frames import FrameSpec
from divcap.video.scenes.shots import SAME_TIME, timed_frames
from divcap.video.scenes.splitting import SplitProgress

_SOUND_RATE = 48_000
_BT709 = 1
_X264 = {"crf": "16", "preset": "veryfast"}
# A file whose rate varies may state its clock's, such as 1000.
_FASTEST_RATE, _USUAL_RATE = 240, Fraction(30)


def write_clips(
    path: str,
    progress: SplitProgress,
    clips: list[tuple[float, float, str]],
    frame_rate: str | None,
    size: list[int],
) -> Iterator[str]:
    """A job for `IsolatedDecoder.run`: write each (start, end, file), in rising time, and yield the file.

    `size` is [] for the source's, [pixels] for the most on the shorter side, or [width, height] to scale
    and crop to. One pass decodes for all the clips, as a seek may land on another frame than was measured.
    """
    with (
        open_video(path, thread_counts()[0], progress.on_packet) as video,
        open_sound(path, video.first, _SOUND_RATE, 2, progress) as sound,
    ):
        own_rate = Fraction(video.timing.frame_rate)
        rate = Fraction(frame_rate or (own_rate if own_rate <= _FASTEST_RATE else _USUAL_RATE))
        screen = _Screen(video)
        for number, (start, end, file) in enumerate(clips, 1):
            progress.stage = f"writing clip {number} of {len(clips)}"
            count = max(round((end - start) * rate), 1)
            # Each frame of the clip shows what was on screen at its middle.
            times = np.minimum(start + (np.arange(count) + 0.5) / float(rate), end - 2 * SAME_TIME)
            try:
                _write(file, video, map(screen.at, times), rate, size, sound, start, progress)
            except OSError as error:
                raise VideoError(path, f"cannot write its clips: {error.strerror}") from error
            yield file


class _Screen:
    """The frame that is shown at each of a rising series of times."""

    def __init__(self, video: Video) -> None:
        self._frames = timed_frames(video)
        self._next = next(self._frames, None)
        if self._next is None:
            raise VideoError(video.container.path, "no frame can be decoded")
        self._shown = self._next[1]

    def at(self, time: float) -> av.VideoFrame:
        while self._next is not None and self._next[0] <= time:
            self._shown, self._next = self._next[1], next(self._frames, None)
        return self._shown


def _write(
    file: str,
    video: Video,
    frames: Iterator[av.VideoFrame],
    rate: Fraction,
    size: list[int],
    sound: Sound | None,
    start: float,
    progress: SplitProgress,
) -> None:
    with av.open(f"file:{file}", "w", format="mp4", options={"movflags": "+faststart"}) as clip:
        pictures = clip.add_stream("libx264", rate, options=_X264)
        track = clip.add_stream("aac", sound.rate, layout=sound.layout) if sound else None
        codec, to_yuv = pictures.codec_context, VideoReformatter()
        codec.pix_fmt, codec.color_range = "yuv420p", ColorRange.MPEG
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        for number, frame in enumerate(frames):
            if number == 0:
                codec.width, codec.height = _size_of(frame, video.container.pixel_aspect, size)
                convert = video.converter(FrameSpec(1, codec.width, codec.height, crop=len(size) == 2))
            picture = to_yuv.reformat(
                av.VideoFrame.from_ndarray(convert(frame)),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
            )
            picture.pts, picture.time_base = number, 1 / rate
            clip.mux(pictures.encode(picture))
            progress.on_packet()
        clip.mux(pictures.encode())
        if sound and track:
            samples = sound.take(start, float((number + 1) / rate))
            whole = av.AudioFrame.from_ndarray(samples, "fltp", sound.layout)
            whole.sample_rate, whole.pts = sound.rate, 0
            clip.mux(track.encode(whole) + track.encode())


def _size_of(frame: av.VideoFrame, pixel_aspect: float, size: list[int]) -> tuple[int, int]:
    """Width and height in square pixels, upright, and even as 4:2:0 needs."""
    if len(size) == 2:
        return size[0], size[1]
    sides = (frame.width * pixel_aspect, frame.height)
    scale = min(size[0] / min(sides), 1) if size else 1
    width, height = (max(round(side * scale) // 2 * 2, 2) for side in sides)
    return (height, width) if round(frame.rotation / 90) % 2 else (width, height)
