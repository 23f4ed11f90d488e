"""Explainers, measures and outputs, and the scheduling and logging that they share."""
