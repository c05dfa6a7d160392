"""What the `whygrad` command does: run a program and write its reports, or give a lesson."""
