"""Many files at once: resuming, isolating failures, and spreading the work over a Ray cluster."""

from divcap.batch.jobs.captioning import CaptionOptions

__all__ = ["CaptionOptions"]
