"""`whygrad run`: start a program as Python would, watch it, and write its reports."""
