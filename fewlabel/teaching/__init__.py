"""Asking a language model. This is the only code that sends items off the machine."""
