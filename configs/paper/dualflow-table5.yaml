extends: dualflow-common.yaml
title: "Dual-Flow, Table 5: the ImageNet validation set"
attacks: [CGNC, Dual-Flow]
settings:
  data.root: data/imagenet
save_images: false # They would be 400,000 files a row.
paper:
  Inc-v3:
    CGNC: [96.59, 57.82, 46.84, 44.13, 65.90, 53.40, 56.27]
    Dual-Flow: [89.89, 75.74, 65.05, 75.73, 82.75, 72.21, 66.20]
  Res-152:
    CGNC: [56.00, 50.37, 32.26, 96.44, 86.69, 63.84, 63.90]
    Dual-Flow: [69.75, 72.53, 54.11, 92.70, 86.71, 74.08, 68.22]
