"""Sleep diaries: predictions with intervals and reasons, and advice. Only training needs PyTorch."""
