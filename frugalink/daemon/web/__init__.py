"""The HTTP layer. It computes nothing: every operation on records is an RPC to the worker."""
