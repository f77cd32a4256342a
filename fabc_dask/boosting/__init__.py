"""Histogram boosting over partitions of samples."""
