"""From a decoded frame's own colours to standard-range RGB. Code points are those of ITU-T H.273."""

from collections.abc import Iterator
from contextlib import contextmanager

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter
from numpy.typing import NDArray

# Transfer characteristics.
_PQ = 16
_HLG = 18

_BT2020_PRIMARIES = 9

# Matrices.
_BT709 = 1
_UNSPECIFIED = 2
_YCGCO = 8
_BT2020 = 9
_BT2020_CONSTANT_LUMINANCE = 10
_ICTCP = 14
_SWSCALE_MATRICES = (0, _BT709, 4, 5, 6, 7, _BT2020)
_OWN_MATRICES = (_YCGCO, _BT2020_CONSTANT_LUMINANCE, _ICTCP)

_REFERENCE_WHITE_NITS = 203
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593])
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
# BT.2100, table 7.
_RGB_TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
_PQ_LMS_TO_ICTCP = np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096
_HLG_LMS_TO_ICTCP = np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096


class RgbScaler:
    """Scales the frames of one video, as a player on an ordinary screen with a white page would show them."""

    def __init__(self, interpolation: Interpolation) -> None:
        self._scaler = VideoReformatter()
        self._interpolation = interpolation

    def __call__(self, frame: av.VideoFrame, width: int, height: int) -> NDArray[np.uint8]:
        """(height, width, 3)."""

        def scaled(layout: str) -> np.ndarray:
            with known_matrix(frame):
                return self._scaler.reformat(
                    frame, width, height, layout, interpolation=self._interpolation, threads=1
                ).to_ndarray()

        is_hdr = frame.color_trc in (_PQ, _HLG)
        if frame.colorspace in _OWN_MATRICES and not frame.format.is_rgb:
            signal = _from_rare_matrix(np.moveaxis(scaled("yuv444p"), 0, -1), frame)
            light = _to_light(signal, frame.color_trc)
            return _tone_mapped(light, frame) if is_hdr else np.rint(255 * signal).astype(np.uint8)
        if is_hdr:
            return _tone_mapped(_to_light(scaled("rgb48le") / 65535, frame.color_trc), frame)
        if frame.format.has_palette or any(part.is_alpha for part in frame.format.components):
            # Transparent parts often hold black, which would hide dark artwork: show them as white.
            rgba = scaled("rgba").astype(np.float32)
            return np.rint(255 + (rgba[..., :3] - 255) * rgba[..., 3:] / 255).astype(np.uint8)
        return scaled("rgb24")


@contextmanager
def known_matrix(frame: av.VideoFrame) -> Iterator[None]:
    """Tag `frame` for a while with a matrix that FFmpeg's scaler takes. Untagged HD is BT.709."""
    tagged = frame.colorspace
    if tagged not in _SWSCALE_MATRICES and not frame.format.is_rgb:
        short, long = sorted((frame.width, frame.height))
        by_size = _BT709 if long >= 1280 or short > 576 else _UNSPECIFIED
        frame.colorspace = _BT2020 if frame.color_primaries == _BT2020_PRIMARIES else by_size
    try:
        yield
    finally:
        frame.colorspace = tagged


def _from_rare_matrix(samples: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """8-bit samples (height, width, 3) in a matrix that FFmpeg's scaler refuses, as R'G'B' from 0 to 1."""
    is_full = frame.color_range == ColorRange.JPEG
    values = (samples - np.array([0 if is_full else 16, 128, 128])) / (255 if is_full else (219, 224, 224))
    transfer = frame.color_trc
    luma, first, second = np.moveaxis(values, -1, 0)
    if frame.colorspace == _YCGCO:
        return np.stack([luma - first + second, luma + first, luma - first - second], -1).clip(0, 1)
    if frame.colorspace == _ICTCP:
        lms = values @ np.linalg.inv(_HLG_LMS_TO_ICTCP if transfer == _HLG else _PQ_LMS_TO_ICTCP).T
        return _to_signal(_to_light(lms, transfer) @ np.linalg.inv(_RGB_TO_LMS).T, transfer)
    # BT.2020, table 4.
    blue = luma + first * np.where(first <= 0, 1.9404, 1.5816)
    red = luma + second * np.where(second <= 0, 1.7184, 0.9936)
    light = _to_light(np.stack([red, luma, blue], -1), transfer)
    light[..., 1] = (light[..., 1] - light[..., ::2] @ _BT2020_LUMA[::2]) / _BT2020_LUMA[1]
    return _to_signal(light, transfer)


def _to_light(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Linear light from 0 to 1: of the screen for PQ, and otherwise of the scene."""
    signal = signal.clip(0, 1)
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        return (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    if transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright)
    return np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45))


def _to_signal(light: np.ndarray, transfer: int) -> np.ndarray:
    signals = np.linspace(0, 1, 1024)
    return np.interp(light, _to_light(signals, transfer), signals)


def _tone_mapped(light: np.ndarray, frame: av.VideoFrame) -> NDArray[np.uint8]:
    """An HDR frame's linear light, (height, width, 3), as an SDR screen should show it (BT.2100)."""
    is_pq = frame.color_trc == _PQ
    nits = 10_000 * light if is_pq else 1000 * light * (light @ _BT2020_LUMA)[..., None] ** 0.2
    light = nits / _REFERENCE_WHITE_NITS
    if frame.color_primaries == _BT2020_PRIMARIES:
        light = np.maximum(light @ _BT2020_TO_BT709.T, 0)
    # Mid-tones stay as they are; highlights are rolled off by the brightest channel, which keeps the hue.
    knee = 0.6
    peak = np.maximum(light.max(axis=-1, keepdims=True), knee)
    light = light * (knee + (1 - knee) * np.tanh((peak - knee) / (1 - knee))) / peak
    return np.rint(255 * light ** (1 / 2.4)).astype(np.uint8)
