# What MuMoDIG's tables share. Each rival gets six extra inputs a step, as in the paper.
surrogates: [RN-18]
methods:
  MIG:
    set: {model.attack: {name: mig, points: 6, weighted: true, loss: cross-entropy}}
    parameter: model.attack.points
  GRA: {set: {model.attack: {name: gra, neighbours: 6}}, parameter: model.attack.neighbours}
  SSA: {set: {model.attack: {name: ssa, copies: 6}}, parameter: model.attack.copies}
  SIA: {set: {model.attack: {name: sia, copies: 6, operations: 7}}, parameter: model.attack.copies}
  MuMoDIG: {set: {model.attack: mumodig}, parameter: model.attack.transformations}
groups:
  CNNs: {victims: [RN-18, RN-101, RNX-50, DN-121]}
  ViTs: {victims: [ViT-B, PiT-B, Vis-S, Swin-T]}
  All:
    victims: &eight [RN-18, RN-101, RNX-50, DN-121, ViT-B, PiT-B, Vis-S, Swin-T]
  NRP: {victims: *eight, defense: nrp, white_box: true}
  Bit: {victims: *eight, defense: bit-depth, white_box: true}
  JPEG: {victims: *eight, defense: jpeg, white_box: true}
