# For whoever runs the server.
paths:
  /metrics:
    get:
      operationId: getMetrics
      tags: [server]
      summary: Counts for Prometheus
      responses:
        "200":
          description: Prometheus's text format
          content: {text/plain: {schema: {type: string}}}
  /v1/server:stage_backup:
    post:
      operationId: stageBackup
      tags: [server]
      summary: Leave a consistent copy in the home, for berth backup to carry off
      x-replies: {200: Ok}
      x-errors: [409, 412]
  /v1/server:check:
    post:
      operationId: check
      tags: [server]
      summary: Verify the database and the stored files
      x-optional-body: Check
      x-replies: {200: Findings}
  /v1/sandboxes/{sandbox_id}/system-logs:
    get:
      operationId: getSystemLogs
      tags: [server]
      summary: The last 64 KiB of a sandbox's console and of its processes on the host
      x-replies: {200: SystemLogs}

components:
  schemas:
    Check: {type: object, properties: {repair: {type: [boolean, "null"]}}}
    Findings:
      type: object
      x-all-required: true
      properties:
        findings:
          type: array
          items:
            type: object
            x-all-required: true
            properties: {path: {type: string}, problem: {type: string}, repaired: {type: boolean}}
    SystemLogs:
      {type: object, x-all-required: true, properties: {console: {type: string}, host: {type: string}}}
