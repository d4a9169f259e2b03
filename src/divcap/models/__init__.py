"""Captioning networks, their search, and the model folder format."""
