"""The alternating decision tree: `tree` predicts, `training` fits, and the other modules support them."""
