"""Retinal vessel segmentation by boosting, from one photograph to an archive on a Dask cluster."""

import lazy_loader

# The names are in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
