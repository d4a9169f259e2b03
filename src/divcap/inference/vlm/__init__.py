"""Captioning with a vision-language model: its slots write, it checks them, and the best are chosen."""
