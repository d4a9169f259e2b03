"""Captioning with a network that was trained on frame features, such as the built-in `fast`."""
