"""The commands. Each parses, calls one function, and renders its result."""
