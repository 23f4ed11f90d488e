# The 5,000 NCI molecules that RDKit ships, labelled by a substructure, so the true atoms are known.
seed_everything: 0
model:
  class_path: GCNClassifier
data:
  class_path: MotifDataModule
trainer:
  max_epochs: 8
  callbacks:
    - Saliency
    - GradCAM
    - GradCAMAvg
    - ExcitationBackprop
    - ContrastiveExcitationBackprop
    - Random
    - Fidelity
    - FidelityCurve
    - Contrastivity
    - Sparsity
    - AttributionAccuracy
    - Report
    - class_path: ModelCheckpoint
      init_args: {monitor: val/loss, filename: best}
