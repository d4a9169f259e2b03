"""Small generated videos. A numbered frame shows its own number, so a test can tell which was sampled."""

import random
from fractions import Fraction

import av
import numpy as np

BITS = 16
_LOSSLESS_ENOUGH = {
    "libx264": {"preset": "veryfast", "crf": "18", "sc_threshold": "0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:frame-threads=1"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    "libsvtav1": {"preset": "12", "svtav1-params": "lp=1"},
}


def numbered(count, size=(64, 64), first=0):
    """RGB frames that hold their numbers as a 4 by 4 grid of light and dark cells."""
    width, height = size
    cells = (np.arange(height) * 4 // height)[:, None] * 4 + np.arange(width) * 4 // width
    for number in range(first, first + count):
        grey = np.where((number >> cells) & 1, 220, 40).astype(np.uint8)
        yield np.repeat(grey[..., None], 3, axis=2)


def numbers_in(pixels):
    """The numbers that frames (n, height, width, 3) show."""
    rows, columns = ((np.arange(4) * 2 + 1) * side // 8 for side in pixels.shape[1:3])
    bits = pixels[:, rows][:, :, columns].mean(axis=3).reshape(-1, BITS) > 128
    return (bits @ (1 << np.arange(BITS))).tolist()


def shot(seed, count=12, size=(64, 48)):
    """RGB frames of a slow pan over smooth colours that depend on `seed`."""
    width, height = size
    corners = np.random.default_rng(seed).integers(0, 256, (3, 5, 3), np.uint8)
    wide = (
        av.VideoFrame.from_ndarray(corners).reformat(2 * width, height, interpolation="BICUBIC").to_ndarray()
    )
    for number in range(count):
        left = number * width // max(count, 4 * width)
        yield wide[:, left : left + width]


def write_video(
    path,
    frames,
    *,
    fps=10,
    codec="libx264",
    pix_fmt="yuv420p",
    gop=12,
    times=None,
    container=None,
    container_options=None,
    options=None,
    prepare=None,
):
    """Encode RGB or RGBA arrays, or VideoFrames. `times` are seconds; `prepare` may alter the stream."""
    target = path if hasattr(path, "write") else f"file:{path}"
    tick = Fraction(1, 1000) if times is not None else 1 / Fraction(fps)
    with av.open(target, "w", format=container, container_options=container_options or {}) as file:
        stream = file.add_stream(codec, fps, options=_LOSSLESS_ENOUGH.get(codec, {}) | (options or {}))
        stream.pix_fmt, stream.codec_context.gop_size, stream.codec_context.time_base = pix_fmt, gop, tick
        stream.codec_context.thread_count = 1
        for number, frame in enumerate(frames):
            if isinstance(frame, np.ndarray):
                layout = "rgba" if frame.shape[2] == 4 else "rgb24"
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), layout)
            if number == 0:
                stream.width, stream.height = frame.width, frame.height
                if prepare:
                    prepare(stream)
            frame.pts, frame.time_base = number if times is None else round(times[number] * 1000), tick
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def write_clips(folder, count):
    """`count` different one-second clips in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    return [write_video(folder / f"clip{seed:04}.mp4", shot(seed, 10)) for seed in range(count)]


def repeat_video(source, path, repeats):
    """`source` many times over, copied without encoding."""
    with av.open(str(path), "w") as file:
        stream = None
        for repeat in range(repeats):
            with av.open(str(source)) as part:
                original = part.streams.video[0]
                stream = stream or file.add_stream_from_template(original)
                for packet in part.demux(original):
                    if packet.size:
                        packet.pts += repeat * original.duration
                        packet.dts += repeat * original.duration
                        packet.stream = stream
                        file.mux(packet)
    return path


def remux(source, path, title=""):
    """The same pictures in another file, of the kind that `path` names. It may be `source` itself."""
    temporary = path.with_name(f".{path.name}")
    with av.open(str(source)) as original, av.open(str(temporary), "w") as file:
        file.metadata["title"] = title
        stream = file.add_stream_from_template(original.streams.video[0])
        for packet in original.demux(video=0):
            if packet.size:
                packet.stream = stream
                file.mux(packet)
    return temporary.replace(path)


def write_audio(path, *, cover=False):
    """A second of silence as MP3 data, with cover art if asked."""
    with av.open(str(path), "w") as file:
        sound = file.add_stream("libmp3lame", 22050, layout="mono")
        if cover:
            art = file.add_stream("png", width=64, height=48, pix_fmt="rgb24")
            art.disposition = av.stream.Disposition.attached_pic
            file.mux(art.encode(av.VideoFrame.from_ndarray(next(shot(0)).copy())) + art.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 22050), np.int16), "s16p", "mono")
        silence.sample_rate, silence.pts = 22050, 0
        file.mux(sound.encode(silence) + sound.encode())
    return path


def write_mangled(folder, count, seed):
    """`count` videos of several formats, each truncated or with bytes flipped."""
    folder.mkdir(parents=True, exist_ok=True)
    kinds = {
        "a.mp4": {},
        "b.mp4": {"container_options": {"movflags": "faststart"}},
        "c.mov": {"codec": "libx265", "container_options": {"movflags": "faststart"}},
        "d.webm": {"codec": "libvpx-vp9"},
        "e.mkv": {},
        "f.avi": {"codec": "mpeg4"},
        "g.ts": {},
        "h.h264": {},
        "i.gif": {"codec": "gif", "pix_fmt": "rgb8"},
        "j.mpg": {"codec": "mpeg2video", "fps": 25},
    }
    originals = {}
    for name, settings in kinds.items():
        originals[name] = write_video(folder / name, shot(1, 30), **settings).read_bytes()
        (folder / name).unlink()
    chance, paths = random.Random(seed), []
    for number in range(count):
        name = list(kinds)[number % len(kinds)]
        data = bytearray(originals[name])
        if chance.random() < 0.35:
            del data[chance.randrange(len(data)) :]
        else:
            for _ in range(chance.choice([1, 4, 16, 64])):
                data[chance.randrange(len(data))] ^= chance.randrange(1, 256)
        paths.append(folder / f"{number:04}{name}")
        paths[-1].write_bytes(data)
    return paths
