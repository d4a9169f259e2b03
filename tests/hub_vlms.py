"""Tiny random checkpoints of other VLM architectures, each with its processor and a chat template."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from vlms import WORDS

_LANGUAGE = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "initializer_range": 0.3,
}


def chat_template(opening, picture, closing):
    return (
        opening + "{% for part in messages[0].content %}"
        "{% if part.type == 'image' %}" + picture + "{% else %}{{ part.text }}{% endif %}"
        "{% endfor %}" + closing
    )


def _tokenizer(controls, **named):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<pad>", "<end>", *controls, *named.values()],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([WORDS, *WORDS.split()], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<end>", extra_special_tokens=named
    )


def _save(folder, config, processor):
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    for parameter in model.parameters():
        # Gemma's projector starts at zero, which would blind it.
        parameter.data += torch.randn_like(parameter) * 0.1
    # Such settings come with real checkpoints.
    model.generation_config.update(do_sample=True, cache_implementation="static")
    model.save_pretrained(folder, save_original_format=False)
    processor.save_pretrained(folder)
    return folder


def write_gemma(folder):
    tokenizer = _tokenizer([], boi_token="<boi>", eoi_token="<eoi>", image_token="<image>")
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    layers = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
    config = transformers.Gemma3Config(
        text_config=_LANGUAGE | layers | {"vocab_size": len(tokenizer)},
        vision_config=vision | {"image_size": 32, "patch_size": 8},
        mm_tokens_per_image=4,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
        tie_word_embeddings=False,
    )
    images = transformers.Gemma3ImageProcessorPil(size={"height": 32, "width": 32})
    template = chat_template("User:", "<boi>", "<end>Assistant:")
    return _save(
        folder, config, transformers.Gemma3Processor(images, tokenizer, template, image_seq_length=4)
    )


def write_qwen(folder):
    """Its processor needs torchvision."""
    controls = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
    tokenizer = _tokenizer(controls)
    start, end, image, video = tokenizer.convert_tokens_to_ids(controls)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    config = transformers.Qwen3VLConfig(
        text_config=_LANGUAGE | {"vocab_size": len(tokenizer), "rope_parameters": rope},
        vision_config=vision | {"num_position_embeddings": 16, "deepstack_visual_indexes": [0]},
        vision_start_token_id=start,
        vision_end_token_id=end,
        image_token_id=image,
        video_token_id=video,
    )
    images = transformers.Qwen2VLImageProcessor(
        patch_size=16, size={"shortest_edge": 1024, "longest_edge": 8192}
    )
    template = chat_template("User:", "<|vision_start|><|image_pad|><|vision_end|>", "<end>Assistant:")
    videos = transformers.Qwen3VLVideoProcessor()
    return _save(folder, config, transformers.Qwen3VLProcessor(images, tokenizer, videos, template))
