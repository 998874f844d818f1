"""Training data generation, fine-tuning and calibration of the bundled record reader."""
