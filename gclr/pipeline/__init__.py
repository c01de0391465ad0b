"""What the commands share: the workbench, and the state of a run between its stages."""
