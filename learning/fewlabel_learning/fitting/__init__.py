"""From a project's answers and vectors to a candidate model."""
