"""The pretrained prior: match probabilities for any schema, without labels. scripts/prior/train.py trains it."""
