"""What apps use to reach the platform. It needs the base dependencies alone."""
