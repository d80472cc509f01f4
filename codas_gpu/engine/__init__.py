"""Drives a backend over a stream: batches, forgetting, rebuilding and the choice of backend."""
