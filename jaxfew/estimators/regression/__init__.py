"""`GPRegressor`: the estimator, and the GP that it fits for each target."""
