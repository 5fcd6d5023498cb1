"""A map of a repository, made without a model."""
