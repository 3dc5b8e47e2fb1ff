"""What an end user's browser reaches, with the token of one conversation."""
