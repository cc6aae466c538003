"""A cheap student answers the easy inputs, and the full encoder the rest."""
