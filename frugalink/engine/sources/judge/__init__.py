"""A judge as an evidence source: its verdicts are evidence about pairs, and noisy training labels."""
