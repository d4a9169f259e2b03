"""Speech to timed text: Whisper, the walk through a file's tracks, and which of the text is words."""
