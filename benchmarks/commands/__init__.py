"""One module for each subcommand. Its `main` takes an empty parser, and the arguments to parse."""
