"""What steps take from outside: data sets, folders, pretrained models and people's files."""
