"""Sends alerts to webhooks, Slack and e-mail."""
