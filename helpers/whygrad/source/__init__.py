"""Places in the user's code, and quoting them. Nothing here imports torch or runs that code."""
