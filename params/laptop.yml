# Real data and pretrained models where they can be had, with training cut to suit a CPU.
data: auto
include: [hms.strong_eeg]
set:
  intents.transformer.encoder: sentence-transformers/all-MiniLM-L6-v2
  intents.transformer.epochs: 1
  intents.transformer.top_layers: 2
  hms.data.n_folds: 4
  hms.data.max_windows: 2000
  hms.backbone: test_resnet
  hms.weights: null
  hms.region_rows: 24
  hms.image_columns: 32
  hms.eeg_widths: [16, 32, 32, 32, 32]
  hms.epochs: 4
  hms.learning_rate: 3e-3
  hms.data.all_votes: true
  hms.eeg_backbone: test_resnet
  hms.constant_seconds: 4
  hms.warm_up: 2
  hms.second_epochs: 2
  hms.second_learning_rate: 1e-3
