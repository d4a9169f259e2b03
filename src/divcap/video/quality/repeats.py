"""Finding the frames that are so like another that encoding them would add little."""

import numpy as np
from numpy.typing import NDArray

_ALWAYS_ENCODED = 4
# The root mean square difference between two thumbnails, as a share of their contrast.
_SAME_PICTURE = 0.5


def representative_frames(cells: NDArray[np.float32]) -> NDArray[np.intp]:
    """For each of the thumbnails (frames, rows, columns, 3), the frame whose features it shares.

    Farthest-point sampling, until every other frame is near one that was taken.
    """
    flat = cells.reshape(len(cells), -1)
    distances = np.stack([np.sqrt(np.square(flat - frame).mean(1)) for frame in flat])
    taken = [int(distances.sum(1).argmin())]
    near = _SAME_PICTURE * flat.std(1).mean()
    while (gaps := distances[taken].min(0)).max() > (near if len(taken) >= _ALWAYS_ENCODED else 0):
        taken.append(int(gaps.argmax()))
    return np.array(taken)[distances[taken].argmin(0)]
