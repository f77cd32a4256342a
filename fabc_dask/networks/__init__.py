"""Small convolutional networks that run from arrays of weights, on one thread. They know nothing of eyes."""
