# Every parameter at its default. It trains the whole of a larger encoder.
data: real
