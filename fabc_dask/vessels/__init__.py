"""From a mask to numbers: centrelines, calibre, shape, and whether the photograph can be trusted."""
