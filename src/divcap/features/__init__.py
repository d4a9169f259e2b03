"""Encoders that turn frames and sentences into vectors, and the store that keeps them."""

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
