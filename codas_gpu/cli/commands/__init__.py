"""One module for each subcommand, with a `run` function."""
