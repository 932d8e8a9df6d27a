"""Search as an evidence source: hit counts, and names that co-occur in snippets."""
