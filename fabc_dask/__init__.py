"""Retinal vessel segmentation by boosting."""
