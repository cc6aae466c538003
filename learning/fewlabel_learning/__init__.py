"""The loop over a project, without torch or HTTP: fit, judge, publish, ask for more."""
