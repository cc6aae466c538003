"""Work that the page starts, and that the command line does in a process of its own."""
