"""Several vectors for each node, and what is computed from them alone. Nothing here reads or writes a file."""
