"""The evaluation of Bremer et al., with the online model and the inactivity rule beside the batch models."""
