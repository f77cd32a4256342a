"""Whole-photograph operations: pixel formats, the field of view and scale."""
