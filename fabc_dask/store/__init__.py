"""What the product writes: data set stores, results and models."""
