"""Figures from arrays. Nothing here knows of a Trainer or of W&B."""
