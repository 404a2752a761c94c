"""The second paper's recogniser, which finds which emotion is heard when."""
