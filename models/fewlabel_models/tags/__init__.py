"""Tasks whose answer is a set of tags. Labels are (n, tags): 1 yes, 0 no, and -1 not asked."""
