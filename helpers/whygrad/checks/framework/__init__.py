"""What a rule is, and the scheduler that runs the rules."""
