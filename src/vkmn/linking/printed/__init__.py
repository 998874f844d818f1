"""Linking by barcodes and by printed names and ids."""
