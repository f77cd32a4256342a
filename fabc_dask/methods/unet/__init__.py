"""A small network that draws vessels, and trees that adapt it to a camera."""
