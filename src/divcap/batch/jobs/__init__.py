"""One file for each thing that a batch does to a video."""
