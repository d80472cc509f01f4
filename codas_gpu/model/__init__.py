"""One stream's model: its input, scaling, tuning, history and file."""
