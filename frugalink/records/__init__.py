"""Table input and output, field inference, and blocking."""
