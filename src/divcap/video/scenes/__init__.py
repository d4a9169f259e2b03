"""Finding a video's cuts, and the scenes and shots between them."""
