# Mutagenicity (Kazius et al. 2005): 4,337 molecules. Taken from `root`, or downloaded to the cache.
# If your copy has Mutagenicity_edge_gt.txt, add --trainer.callbacks+=AttributionAccuracy.
seed_everything: 0
model:
  class_path: GINClassifier
data:
  class_path: TUDataModule
  init_args:
    root: data/tu
    name: Mutagenicity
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
    - class_path: Substructures
      init_args: {threshold: 0.5}  # At the paper's 0, components spill over into their neighbours.
    - Report
    - class_path: ModelCheckpoint
      init_args: {monitor: val/loss, filename: best}
