"""Users' image files as arrays."""
