"""What frames show of a shot's worth: blankness, repeats, duplicates and camera motion."""
