"""Decode files, and recognise data set layouts and manifests."""
