"""The engine that ingest, features and segment share: each image once, whatever goes wrong."""
