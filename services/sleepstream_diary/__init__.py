"""The diary service and its scheduled trainer."""
