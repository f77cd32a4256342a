"""Agreement between a segmentation and an observer."""
