"""From rollouts to a weight for each token, and the baselines."""
