import open_clip
import pytest
import torch
import transformers
from torchvision.transforms.functional import to_pil_image

from spillover import InputError, create_attack, load_classifier
from tests.stand_ins import random_images

NAMES = {"id2label": {0: "cat", 1: "dog", 2: "truck"}}
KINDS = {
    "resnet": lambda: (
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], **NAMES),
        transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.8),
    ),
    "vit": lambda: (
        transformers.ViTConfig(
            hidden_size=8,
            num_hidden_layers=1,
            num_attention_heads=1,
            intermediate_size=8,
            image_size=32,
            initializer_range=0.3,
            **NAMES,
        ),
        transformers.ViTImageProcessor(size={"height": 32, "width": 32}),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_transformers_folder_computes_what_its_library_does(kind):
    torch.manual_seed(0)
    config, processor = KINDS[kind]()
    network = transformers.AutoModelForImageClassification.from_config(config).eval()
    network.save_pretrained("mine")
    processor.save_pretrained("mine")
    images = random_images(3, side=(48, 60))
    expected = network(**processor(list(map(to_pil_image, images)), return_tensors="pt")).logits
    for spec in ("mine", "transformers:mine"):
        model = load_classifier(spec)
        torch.testing.assert_close(model(images), expected, atol=0.02, rtol=0)
    assert (model.classes, model.size) == (("cat", "dog", "truck"), (32, 32))
    assert not torch.equal(create_attack("fgsm", model)(images), images)


def test_a_backbone_without_a_head_is_refused():
    config, processor = KINDS["vit"]()
    transformers.ViTModel(config).save_pretrained("bare")
    processor.save_pretrained("bare")
    with pytest.raises(InputError, match="not a trained image classifier"):
        load_classifier("bare")


def test_zero_shot_clip_computes_what_open_clip_does(clip):
    network, _, transform = open_clip.create_model_and_transforms(clip)
    images, tokens = (
        random_images(3, side=(48, 60)),
        open_clip.get_tokenizer(clip)(["a photo of a cat", "a photo of a fire truck"]),
    )
    expected, _ = network.eval().get_logits(
        torch.stack([transform(to_pil_image(one)) for one in images]), tokens
    )
    model = load_classifier(f"clip:{clip}", classes=["cat", "fire_truck"])
    torch.testing.assert_close(model(images), expected, atol=0.05, rtol=0)
