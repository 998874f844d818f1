"""Decoding, normalization and limits of user input: images, tables and questions."""
