"""Sessions that stay open, here or on another host: starting, asking, relaying between and leading them."""
