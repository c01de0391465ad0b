"""What was said about nodes, and the one model that learns from it. Nothing here reads or writes a file."""
