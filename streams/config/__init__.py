"""Settings: one module per section of the TOML file. Nothing here loads a kernel."""
