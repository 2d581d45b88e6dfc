"""Sleep scoring: from a recording and a few labels, or none, to a hypnogram."""
