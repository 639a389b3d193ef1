# The default profile. Under `set`, cut what takes too long here, as in `n_resamples: 200`.
set:
