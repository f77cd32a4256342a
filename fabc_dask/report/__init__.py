"""Tables and plots from finished results."""
