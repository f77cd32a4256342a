"""Train the shipped networks again, from the recipes in `configs/networks`. This needs the extra `train`."""
