# Three departures from the EEG study's protocol, for `ledgerbook report hms -p hms-fast`.
# Not yet measured on real data: neither their scores nor their time.
data: real
set:
  hms.device: gpu
  hms.data.eeg_seconds: 50
  hms.data.band_pass: [0.5, 40]
  hms.one_window_per_recording: true
