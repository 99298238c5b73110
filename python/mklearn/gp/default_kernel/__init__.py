"""The default kernels: their structure, the prior on their hyperparameters, and the search."""
