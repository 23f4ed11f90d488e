"""Find the connected subgraphs that explanations single out, and count them in the data."""
