"""The classifiers of both papers by their names there, pinned to their weights."""

from typing import Any

_GEIRHOS = "https://bitbucket.org/robert_geirhos/texture-vs-shape-pretrained-models/raw"


def _resnet50(weights: str, **more: Any) -> dict[str, Any]:
    return {"architecture": "resnet50.tv_in1k", "weights": weights, **more}


PAPER_MODELS: dict[str, str | dict[str, Any]] = {
    "RN-18": "resnet18.tv_in1k",
    "RN-101": "resnet101.tv2_in1k",
    "RNX-50": "resnext50_32x4d.tv2_in1k",
    "DN-121": "densenet121.tv_in1k",
    "MN-v3": "torchvision:mobilenet_v3_small.IMAGENET1K_V1",
    "ViT-B": "vit_base_patch16_224.augreg2_in21k_ft_in1k",
    "PiT-T": "pit_ti_224.in1k",
    "PiT-B": "pit_b_224.in1k",
    "DeiT-T": "deit_tiny_patch16_224.fb_in1k",
    "Vis-S": "visformer_small.in1k",
    "Swin-T": "swin_tiny_patch4_window7_224.ms_in1k",
    "AT": _resnet50(
        "weights/imagenet_model_weights_4px.pth.tar",
        size=299,  # As TransferAttack runs it.
        source="github.com/locuslab/fast_adversarial",
    ),
    "HGD": {"class_path": "spillover.models.hgd.HGD", "size": 299},
    "Inc-v3": "inception_v3.tv_in1k",
    "Inc-v4": "inception_v4.tf_in1k",
    "Inc-Res-v2": "inception_resnet_v2.tf_in1k",
    "Inc-v3_adv": "inception_v3.tf_adv_in1k",
    "IR-v2_ens": "inception_resnet_v2.tf_ens_adv_in1k",
    "Res-152": "resnet152.tv_in1k",
    "VGG-16": "vgg16.tv_in1k",
    "GoogleNet": "torchvision:googlenet.IMAGENET1K_V1",
    "Res50_SIN": _resnet50(
        f"{_GEIRHOS}/6f41d2e86fc60566f78de64ecff35cc61eb6436f/"
        "resnet50_train_60_epochs-c8e5653e.pth.tar"
    ),
    "Res50_IN": _resnet50(
        f"{_GEIRHOS}/60b770e128fffcbd8562a3ab3546c1a735432d03/"
        "resnet50_train_45_epochs_combined_IN_SF-2a0d100e.pth.tar"
    ),
    "Res50_fine": _resnet50(
        f"{_GEIRHOS}/60b770e128fffcbd8562a3ab3546c1a735432d03/"
        "resnet50_finetune_60_epochs_lr_decay_after_30_start_"
        "resnet50_train_45_epochs_combined_IN_SF-ca06340c.pth.tar"
    ),
    "Res50_Aug": _resnet50("weights/augmix.pth.tar", source="github.com/google-research/augmix"),
}
