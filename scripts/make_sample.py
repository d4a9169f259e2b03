"""Make samples/sample.mp4: a slow zoom on scikit-image's cat (CC0, by Stefan van der Walt)."""

from pathlib import Path

import av
from PIL import Image
from skimage import data

SAMPLE = Path(__file__).parents[1] / "samples" / "sample.mp4"
SIZE = (448, 300)
FPS, SECONDS, ZOOM = 24, 4, 1.12


def main() -> None:
    picture = Image.fromarray(data.cat())
    SAMPLE.parent.mkdir(exist_ok=True)
    with av.open(str(SAMPLE), "w", container_options={"movflags": "faststart"}) as file:
        file.metadata["comment"] = "Chelsea the cat, CC0, photographed by Stefan van der Walt"
        stream = file.add_stream("libx264", FPS, options={"crf": "23", "g": "12", "threads": "1"})
        stream.width, stream.height = SIZE
        for number in range(FPS * SECONDS):
            margin = (1 - ZOOM ** (-number / (FPS * SECONDS))) / 2
            left, top = margin * picture.width, margin * picture.height
            box = (left, top, picture.width - left, picture.height - top)
            file.mux(stream.encode(av.VideoFrame.from_image(picture.resize(SIZE, Image.LANCZOS, box))))
        file.mux(stream.encode())
    print(f"{SAMPLE.name}: {SAMPLE.stat().st_size // 1000} KB")


if __name__ == "__main__":
    main()
