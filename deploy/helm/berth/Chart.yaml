apiVersion: v2
name: berth
description: A microVM sandbox server, on PostgreSQL and S3
type: application
version: 0.1.0
appVersion: 0.1.0
# For appArmorProfile.
kubeVersion: ">=1.30.0-0"
