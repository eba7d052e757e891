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
  /v1/nodes:
    get:
      operationId: listNodes
      tags: [server]
      summary: The nodes of a cluster, in one page
      x-page: Node
  /v1/nodes/{node_id}:
    get: &node
      operationId: getNode
      tags: [server]
      summary: Get a node
      x-replies: {200: Node}
    delete:
      <<: *node
      operationId: forgetNode
      summary: Strike a lost node off the list
      x-replies: {200: Ok}
      x-errors: [409]
  /v1/nodes/{node_id}:drain:
    post:
      <<: *node
      operationId: drainNode
      summary: Begin to move its sandboxes to other nodes; that is done when unsafe is 0
      x-errors: [409]
  /v1/nodes/{node_id}:resume:
    post: {<<: *node, operationId: resumeNode, summary: Let a drained node take sandboxes again}
  /v1/orphans:
    get:
      operationId: listOrphans
      tags: [server]
      summary: What a cluster's nodes or bucket hold and its database does not name, in one page
      x-page: Orphan
  /v1/orphans/{orphan_id}:
    delete: &orphan
      operationId: deleteOrphan
      tags: [server]
      summary: Delete an orphan for good
      x-replies: {200: Ok}
      x-errors: [409, 412]
  /v1/orphans/{orphan_id}:restore:
    post: {<<: *orphan, operationId: restoreOrphan, summary: Give an orphan its place in the database}

components:
  parameters:
    orphan_id: {name: orphan_id, in: path, required: true, schema: {type: string, format: uuid}}
    node_id: {name: node_id, in: path, required: true, schema: {type: string, format: uuid}}
  schemas:
    Node:
      type: object
      x-all-required: true
      properties:
        id: {type: string}
        name: {type: string}
        status: {type: string, examples: [ready, silent, lost, returning]}
        status_since: {$ref: "#/components/schemas/Time"}
        draining: {type: boolean}
        sandboxes: {type: integer}
        unsafe: {type: integer, description: Sandboxes and snapshots that only it has; not the pinned.}
        pinned: {type: integer, description: Sandboxes that its volumes keep on it.}
        volumes: {type: integer}
        vmm: &word {type: [string, "null"], description: Null while it does not answer.}
        accel: *word
        host_class: *word
        live_sandboxes: &count {type: [integer, "null"]}
        pool_ready: *count
        promised_mib: *count
        max_memory_mib: *count
        room_mib: *count
    Orphan:
      type: object
      x-all-required: true
      properties:
        id: {type: string}
        kind: {type: string, examples: [state, sandbox, snapshot, volume]}
        sandbox_id: {type: [string, "null"]}
        project: {type: [string, "null"], description: Of a sandbox that the database knows.}
        name: {type: [string, "null"], description: Of a sandbox that the database knows.}
        node_id: {type: [string, "null"], description: Null if only the bucket has it.}
        size_bytes: {type: [integer, "null"], description: In the bucket.}
        created_at: {$ref: "#/components/schemas/Time"}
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
