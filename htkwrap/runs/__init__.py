"""Takes a recipe from its checks to its run folder."""
