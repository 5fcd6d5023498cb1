"""The user's working tree: where it is, how it was, and the way back."""
