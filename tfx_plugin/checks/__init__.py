"""The check: finding it, giving it its dependencies, and reading its results."""
