"""Asking several lanes at once, and counting what they find."""
