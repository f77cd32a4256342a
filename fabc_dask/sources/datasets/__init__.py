"""Labelled data sets: which files belong together."""
