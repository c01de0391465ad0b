"""The user's files and objects as Arrow tables."""
