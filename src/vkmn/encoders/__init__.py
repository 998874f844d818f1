"""Frozen pretrained models, and the features that they extract."""
