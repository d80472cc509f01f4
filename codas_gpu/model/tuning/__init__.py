"""Choosing what the user left out, without labels, and choosing again as a stream grows."""
