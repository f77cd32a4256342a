"""Small neural networks: arrays in, arrays out."""
