"""Errors whose message is meant for the user."""


class FabcError(Exception):
    """A job cannot run. The message names the file or setting, and the cause."""


class ImageError(FabcError):
    """One image cannot be used. A job over many images records it and goes on."""
