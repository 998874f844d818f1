"""Errors, files, progress, the disk cache and distributed execution."""
