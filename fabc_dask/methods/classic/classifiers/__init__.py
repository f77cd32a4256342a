"""Pixel classifiers other than boosting. Each is fitted to samples, and kept as JSON data."""
