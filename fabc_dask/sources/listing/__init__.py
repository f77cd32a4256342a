"""Users' folders and manifests as lists of files."""
