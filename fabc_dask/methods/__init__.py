"""Segmentation methods."""
