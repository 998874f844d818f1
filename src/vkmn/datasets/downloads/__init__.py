"""Resumable downloads of official dataset files."""
