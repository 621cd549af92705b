"""The weights topic, from which any instance or caller can draw decisions."""
