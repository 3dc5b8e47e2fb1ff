"""Plans: the model proposes many calls at once, and a person can approve them together."""
