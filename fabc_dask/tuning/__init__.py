"""Searches, feature selection and comparisons, over an executor."""
