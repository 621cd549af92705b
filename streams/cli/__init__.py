"""The `rearm` command: one module per subcommand."""
