"""The whole platform on one machine: Kafka and every service as child processes."""
