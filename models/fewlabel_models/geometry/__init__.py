"""Unit vectors: their neighbours, prototypes and near-copies."""
