"""Other tools' protocols."""
