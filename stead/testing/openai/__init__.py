"""OpenAI's Responses and Chat Completions, as the fake model serves them."""
