"""Many files at once: resuming, isolating failures, and spreading the work over a Ray cluster."""

from divcap.batch.jobs.captioning import CaptionOptions, caption_video

__all__ = ["CaptionOptions", "caption_video"]
