"""What a video trainer needs beside the clips and their captions."""
