"""The two papers, and sweeps over their settings."""
