"""The items: adding, reading, reserving and erasing them."""
