apiVersion: v2
name: paddock
description: Sandboxes for AI agents, through E2B's API
version: 0.1.0
kubeVersion: ">=1.30.0-0"
