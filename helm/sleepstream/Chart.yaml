apiVersion: v2
name: sleepstream
description: The open event back end for digital sleep programmes, on your own Kafka and PostgreSQL
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.27.0-0"
