"""The CPU backend: a grid for low dimensions, a projected screen for high ones."""
