"""The retail tasks of tau2-bench, through a whole deployment whose workers are killed."""
