"""The way of a photograph, from its mask to its row."""
