"""The work on shards: plain functions, and the loop that runs them without Ray."""
