"""Jinja templates for prompts and skills."""
