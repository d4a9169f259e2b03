"""Encoders that turn frames and sentences into vectors, and the store that keeps them."""

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
DEFAULT_FRAMES = 8
# Twice the ORG-TRL paper's five: more objects cost no time, and a model reads only as many as it wants.
DEFAULT_OBJECTS = 10
