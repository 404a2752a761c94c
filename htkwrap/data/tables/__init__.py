"""What the columns and cells of a user's table mean."""
