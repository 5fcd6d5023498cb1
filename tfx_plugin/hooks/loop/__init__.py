"""The advisor loop. `rules` decides, `store` remembers, and `typed` and `turns` answer the hooks."""
