"""Scene graphs: objects in a photograph, joined by their relationships."""
