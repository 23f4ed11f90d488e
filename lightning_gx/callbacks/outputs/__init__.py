"""Callbacks that write files."""
