"""Check gradients by running the code again, against finite differences or each other."""
