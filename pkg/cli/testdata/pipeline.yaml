apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: ci}
spec:
  tasks:
    - {name: lint, taskRef: {name: lint}}
    - {name: docs, taskRef: {name: docs}, timeout: 90s}
    - {name: scan, taskRef: {name: scan}}
    - {name: unit, taskRef: {name: test}}
    - {name: build, taskRef: {name: build}}
    - {name: image, taskRef: {name: image}, runAfter: [build]}
    - {name: e2e, taskRef: {name: test}, runAfter: [image]}
