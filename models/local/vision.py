"""Prompts with images, for vision models."""

import io
from itertools import groupby
from typing import Any

from dspy import lm15
from PIL import Image, ImageOps

from salf.errors import InputError
from salf.models.local.chat import ChatFormat, Prompt

_LONGEST_SIDE = 512


class VisionFormat(ChatFormat):
    """Each image is read once at a small size: splitting it into tiles costs up to 17 times the tokens."""

    def __init__(self, name: str, processor: Any, config: Any) -> None:
        super().__init__(name, processor.tokenizer, config, templated=processor)
        self._processor = processor
        if hasattr(processor.image_processor, "do_image_splitting"):
            processor.image_processor.do_image_splitting = False

    def prompt(self, request: lm15.Request) -> Prompt:
        images = [_open(part) for turn in request.messages for part in turn.parts if part.type == "image"]
        if not images:
            return super().prompt(request)
        inputs = dict(
            self._processor(text=self._render(request), images=images, add_special_tokens=False, return_tensors="pt")
        )
        inputs.pop("attention_mask", None)
        return Prompt(inputs.pop("input_ids")[0].tolist(), inputs)

    def _content(self, parts: tuple[Any, ...]) -> Any:
        content = []
        for is_image, run in groupby(parts, lambda part: part.type == "image"):
            if is_image:
                content += [{"type": "image"} for _ in run]
            else:
                content.append({"type": "text", "text": super()._content(tuple(run))})
        return content


def _open(part: lm15.ImagePart) -> Image.Image:
    if part.data is None and part.path is None:
        raise InputError("a local model downloads no images: give a file, not an address")
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(part.bytes))).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"an image cannot be read: {error}") from error
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return image
