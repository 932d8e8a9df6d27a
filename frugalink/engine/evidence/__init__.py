"""Acquire evidence where its value of information exceeds its price. Sources implement `source.EvidenceSource`."""
