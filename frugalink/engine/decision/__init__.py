"""Links or clusters from posterior match probabilities."""
