"""Calls any model and looks inside it: logits, activations, gradients, relevance."""
