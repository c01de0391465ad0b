"""Readers, shards, caches and storage."""
