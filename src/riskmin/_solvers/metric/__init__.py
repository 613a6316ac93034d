"""Learning a kernel's metric, by stochastic gradient descent on the leave-one-out loss of kernel ridge regression."""
