"""Files: what one is, and the one reader that every attachment, result and built-in tool goes through."""
