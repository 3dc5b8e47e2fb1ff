"""OpenAI's two wire formats, Responses and Chat Completions. Only `client` imports the SDK, which is slow to load."""
