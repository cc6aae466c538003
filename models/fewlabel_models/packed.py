"""What the exporter and `gpu` agree on about an encoder's graph."""

RUNTIME_DOMAIN = "com.microsoft"
"""Where onnxruntime keeps its fused operators. Its CPU build has them on every platform."""

ATTENTION = "MultiHeadAttention"
DYNAMIC = "DynamicQuantizeMatMul"
"""An int8 product that scales its input by the whole batch's range."""
FIXED = "MatMulIntegerToFloat"
"""An int8 product whose input was rounded on a fixed scale."""

REAL_TOKENS = "packed/real"
"""In a graph that packs texts: which ids are not padding, (texts, tokens)."""
LENGTHS = "packed/lengths"
"""In a graph that packs texts: the tokens in each, (texts,)."""
