# Visual Genome (Krishna et al. 2017), country against urban, as in Pope et al. 2019.
# `root` holds the official JSON files and photographs: see docs/graphs.md. Needs the `images` extra.
seed_everything: 0
model:
  class_path: GCNClassifier
data:
  class_path: VisualGenomeDataModule
  init_args:
    root: data/visual_genome
    task: country_vs_urban
    features: inception
trainer:
  max_epochs: 25
  callbacks:
    - Saliency
    - GradCAM
    - ExcitationBackprop
    - ContrastiveExcitationBackprop
    - Random
    - Fidelity
    - FidelityCurve
    - Contrastivity
    - Sparsity
    - Substructures
    - Report
    - class_path: ModelCheckpoint
      init_args: {monitor: val/loss, filename: best}
