"""Telling whether traffic still resembles what a model version was made for."""
