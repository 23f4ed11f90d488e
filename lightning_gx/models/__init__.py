"""The two built-in classifiers."""
