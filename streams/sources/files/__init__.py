"""Reads finished logs for `replay`: CSV, TSV, JSON Lines and Parquet."""
