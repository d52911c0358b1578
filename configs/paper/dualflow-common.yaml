# What Dual-Flow's tables share. Pass NeurIPS 2017 as --data.root and ImageNet as --fit.data.root.
surrogates: [Inc-v3, Res-152]
victims: &seven [Inc-v3, Inc-v4, Inc-Res-v2, Res-152, DN-121, GoogleNet, VGG-16]
paper_columns: *seven
settings:
  model.targets: [150, 426, 843, 715, 952, 507, 590, 62]
methods:
  MIM: {set: {model.attack: mim}}
  TI-MIM: {set: {model.attack: tim}}
  SI-MIM: {set: {model.attack: sim}}
  DIM: {set: {model.attack: dim}}
  TI-DIM: {set: {model.attack: ti-dim}}
  SI-DIM: {set: {model.attack: si-dim}}
  Logit: {set: {model.attack: logit}}
  SU: {set: {model.attack: su}}
  C-GSP: {config: c-gsp.yaml}
  CGNC: {config: cgnc.yaml}
  Dual-Flow: {config: dualflow.yaml}
  cs + DDIM: {config: dualflow.yaml, set: &cs {model.variant: cascading-sde}}
  cs + DDPM: {config: dualflow.yaml, set: *cs, sampling: {model.sampler: ddpm}}
  rs + DDIM: {config: dualflow.yaml, set: &rs {model.variant: random-sde}}
  rs + DDPM: {config: dualflow.yaml, set: *rs, sampling: {model.sampler: ddpm}}
groups:
  Black-box: {victims: *seven}
