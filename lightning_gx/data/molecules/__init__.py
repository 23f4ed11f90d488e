"""Molecules as graphs: from SMILES tables and SDF files, MoleculeNet, and SMARTS motifs."""
