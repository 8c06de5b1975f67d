"""index.html: a board that the reader can ask."""
