"""One module a command. Each reads as the recipe of that command."""
