"""What lets a run stop at any moment and be resumed."""
