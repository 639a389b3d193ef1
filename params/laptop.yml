# Real data and pretrained models where they can be had, with training cut to suit a CPU.
data: auto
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
