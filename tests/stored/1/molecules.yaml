# pytorch_lightning==2.6.6
seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: auto
  num_nodes: 1
  precision: null
  logger: false
  callbacks:
  - class_path: lightning_gx.Saliency
    init_args:
      name: null
      every_n_epochs: 1
      max_graphs: 512
      max_test_graphs: null
      num_pictures: 4
  - class_path: lightning_gx.GradCAM
    init_args:
      layer: -1
      name: null
      every_n_epochs: 1
      max_graphs: 512
      max_test_graphs: null
      num_pictures: 4
  - class_path: lightning_gx.ExcitationBackprop
    init_args:
      name: null
      every_n_epochs: 1
      max_graphs: 512
      max_test_graphs: null
      num_pictures: 4
  - class_path: lightning_gx.Random
    init_args:
      seed: 0
      name: null
      every_n_epochs: 1
      max_graphs: 512
      max_test_graphs: null
      num_pictures: 4
  - class_path: lightning_gx.Fidelity
    init_args:
      threshold: 0.01
      normalise: max
  - class_path: lightning_gx.FidelityCurve
    init_args:
      shares:
      - 0.1
      - 0.2
      - 0.3
      - 0.4
      - 0.5
      delete_nodes: false
  fast_dev_run: false
  max_epochs: 10
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: null
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: false
  enable_model_summary: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: lightning_gx.GCNClassifier
  init_args:
    widths:
    - 8
    - 8
    lr: 0.02
    weight_decay: 0.0
    class_weights: null
data:
  class_path: lightning_gx.MoleculeDataModule
  init_args:
    path: molecules.csv
    label_column: outcome
    smiles_column: null
    id_column: null
    split_column: null
    encoding: utf-8
    batch_size: 32
    split: null
    fractions:
    - 0.7
    - 0.1
    - 0.2
    seed: 0
    classes: null
    test_on: test
    cache_dir: null
    predict_path: null
online: false
ckpt_path: null
weights_only: true
