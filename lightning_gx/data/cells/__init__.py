"""Cell graphs: a node for each cell or nucleus, linked to its nearest neighbours."""
