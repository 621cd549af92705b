"""The metrics, gathered afresh for each scrape."""
