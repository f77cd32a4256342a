"""The four methods that Vostatek et al. 2015 compare."""
