"""The daemon: sources, decoding, engine, incidents, state, hooks, web and command line."""
