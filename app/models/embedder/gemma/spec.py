"""The one model that this package implements."""

from typing import Any

MODEL = "google/embeddinggemma-2"
REVISION = "f9972ac22e696a105c482202646979e33e4b5a1e"
MODEL_TYPE = "embedding_gemma2"

MAX_TOKENS = 8192
DIMENSIONS = (128, 256, 512, 768)
VOCABULARY = 262_144
WIDTH = 512  # The width of the text tower, and so of every soft token.
NORM_EPSILON = 1e-6

PAD, EOS, BOS = 0, 1, 2
IMAGE_MARKS = (255_999, 258_882)
AUDIO_MARKS = (256_000, 258_883)

IMAGE_BUDGET = 280
FRAME_BUDGET = 140

# A card bundle has no copy of these, so they are stated here; a test compares them with the model's.
PROMPTS = {
    name: prompt
    for prompt, names in {
        "task: search result | query: ": "query SearchQuery Retrieval Retrieval-query Reranking BitextMining",
        "title: none | text: ": "document Document Retrieval-document",
        "task: sentence similarity | query: ": "STS SentenceSimilarity PairClassification Summarization",
        "task: classification | query: ": "Classification MultilabelClassification",
        "task: clustering | query: ": "Clustering",
        "task: code retrieval | query: ": "CodeRetrieval InstructionRetrieval",
        "task: fact checking | query: ": "FactChecking",
        "task: question answering | query: ": "QuestionAnswering",
    }.items()
    for name in names.split()
}

# What the graphs assume and the tensors' shapes cannot tell. A checkpoint that differs is refused.
ASSUMED_CONFIG: dict[str, dict[str, Any]] = {
    "text_config": {
        "hidden_size": WIDTH,
        "num_hidden_layers": 24,
        "num_attention_heads": 4,
        "sliding_window": 512,
        "attention_bias": False,
        "hidden_activation": "gelu_pytorch_tanh",
        "rms_norm_eps": NORM_EPSILON,
        "layer_types": (["sliding_attention"] * 5 + ["full_attention"]) * 4,
        "rope_parameters": {
            "full_attention": {"rope_theta": 1e6, "rope_type": "default"},
            "sliding_attention": {"rope_theta": 1e4, "rope_type": "default"},
        },
    },
    "vision_config": {
        "hidden_size": 768,
        "num_hidden_layers": 16,
        "num_attention_heads": 12,
        "patch_size": 16,
        "pooling_kernel_size": 3,
        "standardize": False,
        "use_clipped_linears": False,
        "rope_parameters": {"rope_theta": 100.0, "rope_type": "axial"},
    },
    "audio_config": {
        "hidden_size": 1024,
        "num_hidden_layers": 12,
        "num_attention_heads": 8,
        "attention_context_left": 13,
        "attention_context_right": 0,
        "attention_logit_cap": 50.0,
        "conv_kernel_size": 5,
        "residual_weight": 0.5,
        "use_clipped_linears": True,
    },
}
