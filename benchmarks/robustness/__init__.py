"""Whether divcap stays right under kills, load, bad files and hard footage."""
