"""The dropout workers and their learner."""
