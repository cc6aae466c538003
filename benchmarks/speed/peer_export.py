"""A backbone as the int8 ONNX folder that Infinity serves, made as Xenova's exports are."""

from pathlib import Path

_NAMES = ["input_ids", "attention_mask", "token_type_ids"]


def in_int8(backbone: str, folder: Path) -> str:
    if not (rounded := folder / "model_quantized.onnx").exists():
        import torch
        from huggingface_hub import snapshot_download
        from onnxruntime.quantization import quantize_dynamic
        from transformers import AutoModel

        class States(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.model = AutoModel.from_pretrained(backbone, attn_implementation="eager")

            def forward(self, *given: torch.Tensor) -> torch.Tensor:
                return self.model(**dict(zip(_NAMES, given, strict=True))).last_hidden_state

        snapshot_download(backbone, local_dir=folder, allow_patterns=["config.json", "tok*.json"])
        ids = torch.tensor([[101, 7, 102], [101, 102, 0]])
        torch.onnx.export(
            States().eval(),
            (ids, ids.clamp(max=1), ids * 0),
            exact := folder / "exact.onnx",
            input_names=_NAMES,
            output_names=["last_hidden_state"],
            dynamic_axes={name: {0: "batch", 1: "tokens"} for name in _NAMES},
            opset_version=17,
            dynamo=False,
        )
        quantize_dynamic(exact, rounded, per_channel=True, reduce_range=True)
        exact.unlink()
    return str(folder)
