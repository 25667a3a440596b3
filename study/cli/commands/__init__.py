"""One module per subcommand, each with a `command`. They import late, so that `--help` answers at once."""
