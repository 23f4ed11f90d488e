"""One explainer, or one family, per file."""
