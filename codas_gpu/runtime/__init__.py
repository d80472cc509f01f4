"""What the package needs of its process: compilation, vectors, threads, signals and files."""
