# Generated scene graphs in Visual Genome's schema, not real data. Write them first:
#   python scripts/make_scenes.py --pictures
seed_everything: 0
model:
  class_path: GCNClassifier
data:
  class_path: VisualGenomeDataModule
  init_args:
    root: data/generated_scenes
    task: country_vs_urban
    features: words
trainer:
  max_epochs: 10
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
    - class_path: Substructures
      init_args: {threshold: 0.5}  # At the paper's 0, components spill over into their neighbours.
    - Report
    - class_path: ModelCheckpoint
      init_args: {monitor: val/loss, filename: best}
