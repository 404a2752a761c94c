"""What all work shares: the cache, the workers and the progress display."""
