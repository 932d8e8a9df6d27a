"""Posterior match probabilities from field scores, evidence, review labels and cardinality constraints."""
