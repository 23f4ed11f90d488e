"""Explanations of graph neural networks as Lightning callbacks."""
