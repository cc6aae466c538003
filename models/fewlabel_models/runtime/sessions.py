"""Opening an ONNX graph with onnxruntime."""

import os

import onnxruntime


def open_session(
    graph: bytes, *, threads: int = 1, provider: str = "CPUExecutionProvider"
) -> onnxruntime.InferenceSession:
    """A quiet session that cannot read any other file, whatever the graph refers to."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # It keeps a plan for every shape of batch ever seen.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # No path lies under the null device, so a tensor stored outside the graph fails to load.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    session = onnxruntime.InferenceSession(
        graph,
        options,
        providers=[provider],
        disabled_optimizers=["SkipLayerNormFusion"],  # Six times slower than its two parts.
        enable_fallback=0,
    )
    session._model_bytes = None  # A second copy of the weights, kept only for that fallback.
    return session
