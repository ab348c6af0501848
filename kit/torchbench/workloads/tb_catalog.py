"""The models that the kit builds, under TorchBench's names. Data only: the kit imports this without torch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Model:
    """How one model is built and fed."""

    family: str
    architecture: str
    train_batch: int | None
    eval_batch: int
    # What TorchBench's A100 runs, and so its signals, used in place of eval_batch.
    cuda_eval_batch: int
    # The count for the module that an optimizer steps: torchvision's own, or that of TorchBench's model at 08d2fd5c.
    parameters: int | None
    requirements: tuple[str, ...] = ()
    simpler: str = ""
    config: Mapping[str, object] = field(default_factory=dict)
    # Sequence lengths for train, for eval, and for eval on a CPU.
    tokens: tuple[int, int, int] = (0, 0, 0)

    def batch(self, test: str, device: str) -> int | None:
        """Return TorchBench's batch size, or None for a test that the model lacks."""
        if test == "train":
            return self.train_batch
        return self.cuda_eval_batch if device.startswith("cuda") else self.eval_batch


def _vision(architecture: str, batches: tuple[int, int, int], parameters: int) -> Model:
    simpler = "Weights are random, and eval runs without autograd, which TorchBench's v3.0 branch left on."
    return Model("torchvision", architecture, *batches, parameters, simpler=simpler)


def _timm(architecture: str, batches: tuple[int, int, int], parameters: int) -> Model:
    return Model("timm", architecture, *batches, parameters, ("timm",))


def _text(
    architecture: str,
    batches: tuple[int | None, int, int],
    tokens: tuple[int, int, int],
    parameters: int | None,
    **config: object,
) -> Model:
    return Model("transformers", architecture, *batches, parameters, ("transformers",), "", config, tokens)


def _graph(architecture: str, parameters: int) -> Model:
    simpler = "The model is not converted to its jittable form first, and eval runs without autograd."
    return Model("torch_geometric", architecture, 1, 1, 1, parameters, ("torch_geometric",), simpler)


def _t5(
    batches: tuple[int | None, int, int],
    tokens: tuple[int, int, int],
    parameters: int,
    width: int,
    layers: int,
) -> Model:
    sizes = {"d_model": width, "d_ff": 4 * width, "num_heads": width // 64, "num_layers": layers}
    return _text("T5ForConditionalGeneration", batches, tokens, parameters, decoder_start_token_id=0, **sizes)


_SHORT = (512, 512, 512)

# Batches are train, eval and CUDA eval.
MODELS: dict[str, Model] = {
    "alexnet": _vision("alexnet", (128, 128, 1024), 61_100_840),
    "densenet121": _vision("densenet121", (256, 64, 64), 7_978_856),
    "mnasnet1_0": _vision("mnasnet1_0", (32, 32, 128), 4_383_312),
    "mobilenet_v2": _vision("mobilenet_v2", (96, 16, 128), 3_504_872),
    "mobilenet_v3_large": _vision("mobilenet_v3_large", (32, 32, 128), 5_483_032),
    "resnet18": _vision("resnet18", (16, 8, 256), 11_689_512),
    "resnet50": _vision("resnet50", (32, 32, 64), 25_557_032),
    "resnet152": _vision("resnet152", (32, 32, 64), 60_192_808),
    "resnext50_32x4d": _vision("resnext50_32x4d", (8, 8, 64), 25_028_904),
    "shufflenet_v2_x1_0": _vision("shufflenet_v2_x1_0", (128, 64, 128), 2_278_604),
    "squeezenet1_1": _vision("squeezenet1_1", (32, 16, 256), 1_235_496),
    "vgg16": _vision("vgg16", (64, 4, 8), 138_357_544),
    "timm_efficientnet": _timm("efficientnet_b0", (32, 64, 128), 5_288_548),
    "timm_nfnet": _timm("dm_nfnet_f0", (128, 128, 128), 71_489_284),
    "timm_regnet": _timm("regnety_120", (32, 32, 32), 51_822_544),
    "timm_resnest": _timm("resnest14d", (32, 32, 256), 10_611_688),
    "timm_vision_transformer": _timm("vit_small_patch16_224", (32, 32, 128), 22_050_664),
    "timm_vision_transformer_large": _timm("vit_giant_patch14_224", (32, 32, 32), 1_012_611_432),
    "timm_vovnet": _timm("vovnet39a", (32, 32, 128), 22_600_296),
    "hf_Albert": _text(
        "AlbertForMaskedLM",
        (8, 1, 16),
        _SHORT,
        11_221_680,
        hidden_size=768,
        num_attention_heads=12,
        intermediate_size=3072,
    ),
    "hf_Bart": _text(
        "BartForConditionalGeneration",
        (4, 1, 8),
        _SHORT,
        139_420_416,
        d_model=768,
        encoder_layers=6,
        decoder_layers=6,
        encoder_attention_heads=12,
        decoder_attention_heads=12,
        encoder_ffn_dim=3072,
        decoder_ffn_dim=3072,
        attention_dropout=0.1,
        activation_dropout=0.1,
    ),
    "hf_Bert": _text("BertForMaskedLM", (4, 1, 8), _SHORT, 109_514_298),
    # TorchBench leaves the feed-forward width at 3072, so this is smaller than the published BERT-large.
    "hf_Bert_large": _text(
        "BertForMaskedLM",
        (4, 1, 4),
        _SHORT,
        284_818_234,
        hidden_size=1024,
        num_hidden_layers=24,
        num_attention_heads=16,
    ),
    "hf_BigBird": _text("BigBirdForMaskedLM", (2, 1, 4), (1024, 4096, 819), 128_111_286, attention_type="block_sparse"),
    "hf_DistilBert": _text("DistilBertForMaskedLM", (8, 1, 16), _SHORT, 66_985_530),
    "hf_GPT2": _text("GPT2LMHeadModel", (4, 1, 16), (512, 1024, 256), 124_439_808),
    "hf_GPT2_large": _text(
        "GPT2LMHeadModel", (4, 1, 1), (512, 1024, 1024), 774_030_080, n_embd=1280, n_layer=36, n_head=20
    ),
    "hf_Longformer": _text(
        "LongformerForMaskedLM",
        (2, 1, 4),
        (1024, 4096, 512),
        None,
        vocab_size=50265,
        max_position_embeddings=4098,
        type_vocab_size=1,
    ),
    # Its count depends on the release of transformers.
    "hf_Reformer": _text("ReformerForMaskedLM", (8, 1, 8), (4096, 4096, 2048), None, num_buckets=128),
    "hf_T5": _t5((8, 1, 4), (1024, 2048, 512), 60_506_624, width=512, layers=6),
    "hf_T5_base": _t5((8, 1, 1), (1024, 2048, 2048), 222_903_552, width=768, layers=12),
    "hf_T5_generate": _t5((None, 1, 1), (0, 2048, 2048), 60_506_624, width=512, layers=6),
    "hf_T5_large": _t5((2, 1, 1), _SHORT, 737_668_096, width=1024, layers=24),
    "basic_gnn_edgecnn": _graph("EdgeCNN", 37_248),
    "basic_gnn_gcn": _graph("GCN", 12_480),
    "basic_gnn_gin": _graph("GIN", 24_960),
    "basic_gnn_sage": _graph("GraphSAGE", 24_768),
    "dcgan": Model("dcgan", "DCGAN", 32, 256, 1024, 2_765_568),
    "pytorch_unet": Model(
        "unet",
        "UNet",
        1,
        1,
        4,
        17_267_458,
        simpler="Train keeps one optimizer across calls, and eval returns scores, not a one-hot mask.",
    ),
}
