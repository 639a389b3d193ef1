# The whole protocol, on real data only.
data: real
set:
  intents.transformer.reference_encoder: distilbert/distilbert-base-uncased
  hms.device: gpu
