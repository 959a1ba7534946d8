"""Loading and running a model: the predictor, its back ends, exports and the feature store."""
