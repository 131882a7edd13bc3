"""Chat models with random weights, small enough to make in a test. `local/<folder>` loads them."""

import tokenizers
import torch
import transformers

from support.news import make_items

TEMPLATE = (
    "{% for turn in messages %}<|start|>{{ turn.role }}\n"
    "{% if turn.content is string %}{{ turn.content }}{% else %}"
    "{% for part in turn.content %}{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}"
    "{% endif %}<|end|>\n{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 600,
    "initializer_range": 0.3,
}


def save_chat_model(folder, architecture="llama", template=TEMPLATE, **settings):
    tokenizer = _tokenizer(template)
    config = transformers.AutoConfig.for_model(architecture, **SIZES | _vocabulary(tokenizer) | settings)
    return _save(folder, transformers.AutoModelForCausalLM, config, tokenizer)


def save_vision_model(folder):
    images = transformers.Idefics3ImageProcessorPil(size={"longest_edge": 128}, max_image_size={"longest_edge": 32})
    processor = transformers.Idefics3Processor(images, _tokenizer(TEMPLATE), image_seq_len=4, chat_template=TEMPLATE)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Idefics3Config(
        vision_config=sizes | {"image_size": 32, "patch_size": 8, "initializer_range": 0.3},
        text_config=SIZES | _vocabulary(processor.tokenizer) | {"model_type": "llama"},
        image_token_id=processor.tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
    )
    return _save(folder, transformers.AutoModelForImageTextToText, config, processor)


def _tokenizer(template):
    trained = tokenizers.ByteLevelBPETokenizer()
    texts = [item.text for item in make_items(8)] + ["Yes", "No", "yes", "no", "very Yes No yes no"] * 30
    trained.train_from_iterator(texts, vocab_size=400, special_tokens=["<|start|>", "<|end|>"], show_progress=False)
    backend = tokenizers.Tokenizer.from_str(trained.to_str())
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|end|>", pad_token="<|start|>", chat_template=template
    )


def _vocabulary(tokenizer):
    return {"vocab_size": len(tokenizer), "bos_token_id": 0, "pad_token_id": 0, "eos_token_id": 1}


def _save(folder, kind, config, preprocessor):
    torch.manual_seed(0)
    kind.from_config(config).to(torch.bfloat16).save_pretrained(folder)
    preprocessor.save_pretrained(folder)
    return str(folder)
