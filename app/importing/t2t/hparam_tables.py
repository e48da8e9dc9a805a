"""Every hparam of tensor2tensor 1.15.7's Transformer, by what Lockstep can do about it."""

from typing import Any

# Those that become options, with the values of transformer_base.
TRANSLATED: dict[str, Any] = {
    "num_hidden_layers": 6,
    "num_encoder_layers": 0,
    "num_decoder_layers": 0,
    "hidden_size": 512,
    "filter_size": 2048,
    "num_heads": 8,
    "use_target_space_embedding": True,
    "layer_prepostprocess_dropout": 0.1,
    "attention_dropout": 0.1,
    "relu_dropout": 0.1,
    "label_smoothing": 0.1,
    "batch_size": 4096,
    "max_length": 256,
    "clip_grad_norm": 0.0,
    "optimizer_adam_beta1": 0.9,
    "optimizer_adam_beta2": 0.997,
    "optimizer_adam_epsilon": 1e-9,
    "learning_rate_schedule": "constant*linear_warmup*rsqrt_decay*rsqrt_hidden_size",
    "learning_rate_constant": 2.0,
    "learning_rate_warmup_steps": 8000,
    "learning_rate": 0.2,
    "learning_rate_decay_scheme": "noam",
}

# Any other value gives a model that computes something else.
FIXED_IN_MODEL: dict[str, Any] = {
    "activation_dtype": "float32",
    "attention_key_channels": 0,
    "attention_value_channels": 0,
    "attention_variables_3d": False,
    "causal_decoder_self_attention": True,
    "ffn_layer": "dense_relu_dense",
    "gumbel_noise_weight": 0.0,
    "hard_attention_k": 0,
    "layer_postprocess_sequence": "da",
    "layer_preprocess_sequence": "n",
    "max_relative_position": 0,
    "multiply_embedding_mode": "sqrt_depth",
    "norm_epsilon": 1e-6,
    "norm_type": "layer",
    "num_area_layers": 0,
    "pos": "timing",
    "prepend_mode": "none",
    "proximity_bias": False,
    "sampling_method": "argmax",
    "self_attention_type": "dot_product",
    "shared_embedding_and_softmax_weights": True,
    "symbol_modality_skip_top": False,
    "unidirectional_encoder": False,
    "vocab_divisor": 1,
    "weight_dtype": "float32",
    "input_modalities": "default",
    "target_modality": "default",
    **{name: {} for name in ("bottom", "loss", "modality", "name", "top", "weights_fn")},
}

# Any other value trains differently, but leaves weights that mean the same.
FIXED_IN_TRAINING: dict[str, Any] = {
    "attention_dropout_broadcast_dims": "",
    "grad_noise_scale": 0.0,
    "initializer": "uniform_unit_scaling",
    "initializer_gain": 1.0,
    "layer_prepostprocess_dropout_broadcast_dims": "",
    "max_input_seq_length": 0,
    "max_target_seq_length": 0,
    "min_length": 0,
    "optimizer": "adam",
    "optimizer_multistep_accumulate_steps": 0,
    "pretrained_model_dir": "",
    "relu_dropout_broadcast_dims": "",
    "scheduled_sampling_prob": 0.0,
    "split_targets_chunk_length": 0,
    "split_to_length": 0,
    "symbol_dropout": 0.0,
    "use_fixed_batch_size": False,
    "warm_start_from_second": "",
    "weight_decay": 0.0,
    "weight_noise": 0.0,
}

# Read only by other models, or only under a value that is refused above, or about speed and logging.
# A name that ends in _ stands for all that begin with it.
_INERT = """
    add_relative_to_values area_ batch_shuffle_size compress_steps conv_first_kernel daisy_chain_variables data_dir
    dropout eval_ factored_logits force_full_predict gpu_automatic_mixed_precision heads_share_relative_embedding
    kernel_height kernel_width learning_rate_cosine_cycle_steps learning_rate_decay_ learning_rate_minimum
    length_bucket_step max_area_ memory_height min_length_bucket mixed_precision_ mlperf_mode model_dir moe_
    multiproblem_ nbr_decoder_problems no_data_parallelism num_sampled_classes optimizer_adafactor_
    optimizer_momentum_ optimizer_zero_grads overload_eval_metric_name pack_dataset pad_batch parameter_attention_
    position_features problem_choice sampling_ schedule scheduled_sampling_ shared_embedding split_targets_
    std_server_protocol summarize_ symbol_modality_num_shards tpu_enable_host_call train_steps use_custom_ops
    use_pad_remover video_ warm_start_from
"""

_BIG = {"hidden_size": 1024, "filter_size": 4096, "num_heads": 16, "batch_size": 2048}
_LEGACY = {"learning_rate_schedule": "legacy", "optimizer_adam_beta2": 0.98}

# How each set differs from transformer_base.
SETS: dict[str, dict[str, Any]] = {
    "transformer_test": {"num_hidden_layers": 2, "hidden_size": 16, "filter_size": 8, "num_heads": 2},
    "transformer_tiny": {"num_hidden_layers": 2, "hidden_size": 128, "filter_size": 512, "num_heads": 4},
    "transformer_small": {"num_hidden_layers": 2, "hidden_size": 256, "filter_size": 1024, "num_heads": 4},
    "transformer_base": {},
    "transformer_base_v2": _LEGACY,
    "transformer_base_v3": {},
    "transformer_base_single_gpu": {
        "batch_size": 1024,
        "learning_rate_schedule": "constant*linear_warmup*rsqrt_decay",
        "learning_rate_constant": 0.1,
        "learning_rate_warmup_steps": 16000,
    },
    "transformer_big": {**_BIG, "layer_prepostprocess_dropout": 0.3},
    "transformer_big_single_gpu": {**_BIG, "learning_rate_warmup_steps": 16000},
}

DEFAULTS = TRANSLATED | FIXED_IN_MODEL | FIXED_IN_TRAINING


def is_inert(name: str) -> bool:
    matches = (name.startswith(entry) if entry.endswith("_") else name == entry for entry in _INERT.split())
    return name not in DEFAULTS and any(matches)
