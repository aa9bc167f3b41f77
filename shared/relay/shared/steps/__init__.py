"""Step types: how one is declared, and what its function is given and gives back."""
