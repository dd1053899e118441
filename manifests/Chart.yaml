apiVersion: v2
name: muster
description: A second scheduler for gangs and concurrency-limited pipelines
type: application
version: 0.2.0
appVersion: dev
kubeVersion: ">=1.34.0-0"
