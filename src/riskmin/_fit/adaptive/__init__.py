"""The fit of an adaptive kernel model: two learned kernels, a linear model and boosted trees, stacked out of fold."""
