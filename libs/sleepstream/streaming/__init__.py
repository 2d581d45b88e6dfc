"""The one Kafka runtime, and the only code that touches Faust."""
