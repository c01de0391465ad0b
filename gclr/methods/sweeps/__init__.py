"""Sweeps: what to try, how trials are scored, and how they are ranked."""
