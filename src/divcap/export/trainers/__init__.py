"""What a video trainer needs beside the clips and their captions."""

TRAINER_FORMATS = ("musubi", "musubi-jsonl", "onetrainer", "diffusion-pipe", "videofolder")
