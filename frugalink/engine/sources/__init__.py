"""Implementations of `evidence.source.EvidenceSource`."""
