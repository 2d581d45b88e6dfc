"""Who is about to leave a programme: features from their events, a model that learns online, and alerts."""
