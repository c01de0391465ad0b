"""What identifies a run, its folder, its summary, its edits, and the older formats."""
