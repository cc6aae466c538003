"""What each annotator is asked next."""
