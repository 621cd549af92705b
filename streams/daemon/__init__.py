"""The running process: shards, their checkpoints, and the threads around them."""
