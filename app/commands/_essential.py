"""The flags that `--help` shows for a command with many, in the order in which a newcomer needs them."""

_DATA = "train dev test source_lang target_lang download vocab_size data_dir rebuild"
_SYNTHESIS = "output_dir input output sampling beam_size shard join"

ESSENTIAL_FLAGS = {
    "train": """
        output_dir train dev test source_lang target_lang download time_budget train_steps warm_start_from
        both_directions stop_metric batch_tokens num_workers
    """,
    "datagen": _DATA,
    "vocab": "train source_lang target_lang download vocab_size data_dir rebuild",
    "translate": "output_dir input output input_format glossary checkpoint beam_size n_best output_format",
    "serve": "output_dir host port glossary checkpoint beam_size allow_origin",
    "evaluate": "output_dir test dev checkpoint beam_size text_path watch",
    "compare": "runs test hypotheses references checkpoint",
    "export": "output_dir export_dir format quantization checkpoint test",
    "backtranslate": _SYNTHESIS,
    "distill": _SYNTHESIS,
    "slurm": "output_dir num_workers gpus cpu memory time_limit partition account sbatch",
    "tfjob": "job_name image volume_claim output_dir num_workers gpus cpu memory namespace job_command",
}
