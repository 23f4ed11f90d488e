# BRACS (Brancati et al. 2022) with the settings of Jaume et al. 2021. It needs registration at
# https://www.bracs.icar.cnr.it/ and the `images` extra. The release has no masks: add your segmenter's with
# --data.mask_dir, or use the authors' graphs with --data.graph_dir (the `dgl` extra). With neither, the baseline
# detector finds the nuclei.
seed_everything: 0
model:
  class_path: GINClassifier
data:
  class_path: BRACSDataModule
  init_args:
    root: data/BRACS_RoI
    features: resnet
    split: given
    batch_size: 16
trainer:
  max_epochs: 100
  callbacks:
    - class_path: GradCAMAvg
      init_args: {every_n_epochs: 10, max_graphs: 64}
    - class_path: GradCAMPlusPlus
      init_args: {every_n_epochs: 10, max_graphs: 64}
    - class_path: GraphLRP
      init_args: {every_n_epochs: 10, max_graphs: 64}
    - class_path: GNNExplainer
      init_args: {objective: paper, steps: 1000, lr: 0.01, early_stop: true, every_n_epochs: 10, max_graphs: 64}
    - class_path: Random
      init_args: {every_n_epochs: 10, max_graphs: 64}
    - FidelityCurve
    - class_path: Separability
      init_args:
        # The pathologists' prior and the risk of Jaume et al. 2021, as published in
        # github.com/histocartography/patho-quant-explainer (MIT licence).
        # Pairs: benign and atypical, benign and malignant, atypical and malignant.
        prior:
          size: [0.617283951, 0.672131148, 0.529069767]
          shape: [0.839506173, 0.896174863, 0.872093023]
          shape_variation: [1.0, 1.0, 1.0]
          spacing: [0.0, 0.0, 0.0]
          chromatin: [0.25308642, 0.404371585, 0.377906977]
        risk: [1, 2, 1]
    - Report
    - class_path: ModelCheckpoint
      init_args: {monitor: val/f1, mode: max, filename: best}
