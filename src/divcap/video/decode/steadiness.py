"""Whether a video's frames keep to its nominal rate, as an editor that counts frames assumes."""

import numpy as np

from divcap.video.decode.container import Container
from divcap.video.decode.timeline import Index, Unseekable, index_around

# Rounded timestamps, and one dropped frame, stay within this.
_MOST_DRIFT_FRAMES = 1.5
_SAMPLED_SECONDS = 3


def rate_varies(container: Container, index: Index) -> bool:
    """Whether any frame in `index` is shown well before or after the time that its number gives."""
    frames = np.sort(index.times[index.is_shown]) / container.frame_seconds
    # Interlaced video may hold two packets for each frame.
    drifts = (np.ptp(frames - np.arange(len(frames)) / packets) for packets in (1, 2))
    return bool(min(drifts) > _MOST_DRIFT_FRAMES)


def rate_seems_to_vary(container: Container, first: float, last: float) -> bool:
    """The same for a long video, by the frame count that its header states or else by its middle seconds."""
    stream = container.stream
    if stream.frames and stream.average_rate:
        counted = (last - first) * float(stream.average_rate)
        nominal = (last - first) / container.frame_seconds
        return min(abs(counted / packets - nominal) for packets in (1, 2)) > _MOST_DRIFT_FRAMES
    middle = (first + last) / 2
    was_damaged = container.damaged
    try:
        index = index_around(container, middle, middle + _SAMPLED_SECONDS)
    except Unseekable:
        return False
    finally:
        # Landing in the middle of a packet is not damage.
        container.damaged = was_damaged
    # Outside the span, frames that are stored out of order leave gaps.
    is_inside = index.is_shown & (index.times >= middle) & (index.times <= middle + _SAMPLED_SECONDS)
    return not is_inside.any() or rate_varies(
        container, Index(index.times, index.is_key, is_inside, index.end)
    )
