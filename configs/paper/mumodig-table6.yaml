extends: mumodig-common.yaml
title: "MuMoDIG, Table 6: the transformation"
attacks: [AF, RP, AF+Blur, RP+Blur, AF+Noise, RP+Noise, MuMoDIG]
methods:
  AF:
    set:
      model.attack:
        name: mumodig
        view: Affine
  RP:
    set:
      model.attack:
        name: mumodig
        view: ResizePad
  AF+Blur:
    set:
      model.attack:
        name: mumodig
        view: {class_path: OneOf, init_args: {views: [Affine, Blur]}}
  RP+Blur:
    set:
      model.attack:
        name: mumodig
        view: {class_path: OneOf, init_args: {views: [ResizePad, Blur]}}
  AF+Noise:
    set:
      model.attack:
        name: mumodig
        view: {class_path: OneOf, init_args: {views: [Affine, Noise]}}
  RP+Noise:
    set:
      model.attack:
        name: mumodig
        view: {class_path: OneOf, init_args: {views: [ResizePad, Noise]}}
victims: &columns [CNNs, ViTs]
paper_columns: *columns
mean: false
paper:
  RN-18:
    AF: [82.1, 53.1]
    RP: [85.4, 57.1]
    AF+Blur: [83.1, 51.2]
    RP+Blur: [85.6, 54.9]
    AF+Noise: [85.6, 55.5]
    RP+Noise: [87.5, 58.4]
    MuMoDIG: [90.0, 62.3]
