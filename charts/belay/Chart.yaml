apiVersion: v2
name: belay
description: Rotates and consolidates Karpenter nodes make-before-break, and changes live database config on all Pods or none.
type: application
# `make dist` sets both versions in the packaged chart.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.29.0-0"
keywords: [karpenter, node-rotation, consolidation, maintenance-window]
