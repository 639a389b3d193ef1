# Published figures that the prose may quote. `source` is a key of report/references.bib.
intents.published.n_requests:
  value: 13083
  description: Requests in BANKING77, as its authors count them
  source: casanueva2020
  data: banking77
hms.published.private_kl:
  value: 0.273
  description: KL of the strong recipe on the competition's private test set
  source: sun2025
hms.published.strong_kl:
  value: 0.222
  description: KL by label of a rerun of the strong recipe
  source: singh2026
hms.published.spectrogram_kl:
  value: 0.465
  description: KL by label of EfficientNet-B0 on spectrograms, in that rerun
  source: singh2026
