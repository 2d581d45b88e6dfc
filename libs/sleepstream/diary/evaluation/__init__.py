"""The paper's evaluations, and the simulations in which the true effect of advice is known."""
