"""Register look-ups as an evidence source."""
