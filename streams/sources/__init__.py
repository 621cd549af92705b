"""Where reward events come from."""
