"""Training data sets, episodes and augmentation."""
