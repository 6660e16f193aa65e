"""The network, its softmax, sampling and MMI."""
