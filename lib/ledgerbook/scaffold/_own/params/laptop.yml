# The default profile, with training cut to suit a CPU.
data: auto
set:
  intents.transformer.encoder: sentence-transformers/all-MiniLM-L6-v2
  intents.transformer.epochs: 1
  intents.transformer.top_layers: 2
