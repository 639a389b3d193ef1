# Published figures that the prose may quote. `source` is a key of report/references.bib.
intents.published.n_requests:
  value: 13083
  description: Requests in BANKING77, as its authors count them
  source: casanueva2020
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
topics.published.chollet:
  value: 0.777
  description: Test accuracy of the network in Chollet's notebook
  source: chollet-newswires
intents.published.bert:
  value: 0.9366
  style: .3f
  description: Test accuracy of fine-tuned BERT
  source: casanueva2020
intents.published.space:
  value: 0.9477
  style: .3f
  description: Test accuracy of SPACE-2, as its authors' repository gives it
  source: he2022
intents.published.suspect_share:
  value: 0.14
  style: .0%
  description: Training labels that Ying and Thomas flag
  source: ying2022
