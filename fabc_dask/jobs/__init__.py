"""Graphs and futures: the only layer that talks to a cluster."""
