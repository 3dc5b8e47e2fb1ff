"""Short tasks on a real model, through a bare loop and through Stead."""
