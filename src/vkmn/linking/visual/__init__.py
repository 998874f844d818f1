"""Linking by comparison with reference images."""
