"""Items that are made from a corpus's own: altered copies, spliced recordings and turns."""
