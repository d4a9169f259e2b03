"""Formats for video editors and photo managers."""
