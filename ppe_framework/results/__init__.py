"""What a result is made of, and what can be done with one."""
