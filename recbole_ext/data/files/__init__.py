"""Finding and reading RecBole's atomic files."""
