"""Looks at a sample of a topic or of files, and finds the flags that read it. Writes nothing."""
