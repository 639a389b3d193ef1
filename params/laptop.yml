# Real data and pretrained models where they can be had, with a brief fine-tuning.
data: auto
set:
  intents.transformer.encoder: sentence-transformers/all-MiniLM-L6-v2
  intents.transformer.epochs: 1
