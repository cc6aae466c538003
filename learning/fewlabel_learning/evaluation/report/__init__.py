"""The report on a model version: figures, and a page that shows them."""
