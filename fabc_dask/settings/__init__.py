"""A job function's signature is the typed model of its settings, for Python, TOML and the command line."""
