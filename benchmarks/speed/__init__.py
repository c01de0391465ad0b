"""gclr's speed beside its peers'. The peers' environment imports this package, so it imports nothing."""
