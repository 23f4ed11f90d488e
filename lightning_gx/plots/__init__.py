"""Figures from arrays. Nothing here knows of a Trainer or of W&B."""

# What a heat map reads from a graph.
DRAWN_FIELDS = ("edge_index", "smiles", "pos", "boxes", "image_path", "node_label")
