"""Answers from the text in an image: question classification, OCR layout and span selection."""
