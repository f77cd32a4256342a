"""Arrays and xarray objects in and out, for people in a notebook."""
