"""Which role a request is, and which lane takes it. Values in, values out."""
