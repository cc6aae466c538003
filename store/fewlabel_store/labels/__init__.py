"""What people are asked about the items, and what they answered."""
