"""`rearm.replay`: the `replay` command as a function, with data frames in and out."""
