"""The advisor loop. `rules` decides what happens next, `store` saves it, and `commands` and `turns` are its hooks."""
