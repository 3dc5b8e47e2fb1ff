"""The REST API. It never imports a user's agents: workers publish what it needs to know."""
