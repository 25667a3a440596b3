"""The networks that the methods are built from. Every head emits logits."""
