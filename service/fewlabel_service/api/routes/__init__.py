"""The endpoints: each validates, calls plain functions and shapes the reply."""
