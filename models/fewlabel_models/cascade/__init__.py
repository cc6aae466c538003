"""A tiny student answers the easy texts, and the full encoder the rest."""
