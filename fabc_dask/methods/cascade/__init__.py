"""The cascade: boosted trees on the responses of small networks."""
