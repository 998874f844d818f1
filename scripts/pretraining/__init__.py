"""Training of the bundled models' parts, for `train_bundled.py`."""
