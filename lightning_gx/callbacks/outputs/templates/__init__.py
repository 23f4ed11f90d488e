"""The templates and style sheet of the report."""
