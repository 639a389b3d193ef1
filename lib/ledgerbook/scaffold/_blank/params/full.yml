# Every parameter at its default, and no stand-in for data or a pretrained model.
data: real
