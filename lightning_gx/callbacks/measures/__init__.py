"""Callbacks that score every explainer."""
