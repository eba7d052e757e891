# Snapshots, forks, rollbacks, and looking at them.
paths:
  /v1/sandboxes/{sandbox_id}:checkpoint:
    post: &action
      operationId: takeSnapshot
      tags: [snapshots]
      summary: Snapshot a running, paused or suspended sandbox, with its memory
      x-takes: [IdempotencyKey, Prefer]
      x-optional-body: Checkpoint
      x-replies: {202: Handle}
      x-errors: [412, 429]
  /v1/sandboxes/{sandbox_id}:enable_snapshots:
    post:
      <<: *action
      operationId: enableSnapshots
      summary: Take snapshots at an interval while it runs, and keep the newest
      x-optional-body: Schedule
  /v1/sandboxes/{sandbox_id}:disable_snapshots:
    post:
      <<: *action
      operationId: disableSnapshots
      summary: End the periodic snapshots, and keep those taken
      x-optional-body: null
  /v1/sandboxes/{sandbox_id}:rollback:
    post:
      <<: *action
      operationId: rollBack
      summary: Put its memory and disk back as a snapshot has them
      x-optional-body: null
      x-body: Rollback
  /v1/sandboxes/{sandbox_id}:fork:
    post: &fork
      <<: *action
      operationId: forkSandbox
      summary: Make copies in which its processes go on
      x-optional-body: Fork
      x-replies: {202: Forks}
  /v1/snapshots/{snapshot_id}:fork:
    post: {<<: *fork, operationId: forkSnapshot}
  /v1/snapshots:
    get: &list
      operationId: listSnapshots
      tags: [snapshots]
      summary: List snapshots, newest first
      x-takes: [Limit, Ref]
      parameters:
        - name: cursor
          in: query
          schema: {type: string, pattern: '^pc1_snapshots\.[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'}
      x-page: Snapshot
  /v1/sandboxes/{sandbox_id}/snapshots:
    get: {<<: *list, operationId: listSandboxSnapshots}
  /v1/snapshots/{snapshot_id}:
    get: &get
      operationId: getSnapshot
      tags: [snapshots]
      summary: Get a snapshot
      x-replies: {200: Snapshot}
    delete:
      operationId: deleteSnapshot
      tags: [snapshots]
      summary: Delete a snapshot; no other snapshot or sandbox depends on it
      x-takes: [IdempotencyKey]
      x-replies: {200: Ok}
  /v1/sandboxes/{sandbox_id}/snapshots/{snapshot_id}:
    get: {<<: *get, operationId: getSandboxSnapshot}
  /v1/snapshots/{snapshot_id}/files:stat:
    post: &file
      operationId: statSnapshotFile
      tags: [snapshots]
      summary: Describe a path in a snapshot
      x-body: FilePath
      x-replies: {200: FileStat}
      x-errors: &file_errors [403, 409, 412, 429]
  /v1/snapshots/{snapshot_id}/files:list:
    post:
      <<: *file
      operationId: listSnapshotFiles
      summary: List a folder in a snapshot
      x-body: FileList
      x-replies: {200: FileListing}
  /v1/snapshots/{snapshot_id}/files/content:
    get: &download
      operationId: downloadSnapshotFile
      tags: [snapshots]
      summary: Download a file from a snapshot
      x-takes: [Path, User]
      responses:
        "200": {description: The bytes, content: {application/octet-stream: &binary {schema: {type: string, format: binary}}}}
      x-errors: *file_errors
  /v1/snapshots/{snapshot_id}/files/archive:
    get:
      <<: *download
      operationId: downloadSnapshotArchive
      summary: Download a path from a snapshot as a tar archive
      responses: {"200": {description: The archive, content: {application/x-tar: *binary}}}
  /v1/tree:
    get:
      operationId: getTree
      tags: [snapshots]
      summary: Sandboxes and snapshots with their parents, oldest first
      description: A deleted one appears only while something that descends from it is left.
      parameters:
        - {name: of, in: query, description: Only this one's family., schema: &either {type: string, pattern: '^(sbx|snap)_'}}
      x-replies: {200: Tree}
      x-errors: [404, 429]
  /v1/diff:
    get:
      operationId: getDiff
      tags: [snapshots]
      summary: The paths in which two sandboxes or snapshots differ
      parameters:
        - {name: to, in: query, required: true, schema: *either}
        - name: from
          in: query
          description: An id, or `template`. By default what `to` was forked or created from.
          schema: {type: string}
        - {name: path, in: query, description: Only this file or folder., schema: {type: string, pattern: '^/'}}
        - {name: exclude, in: query, description: Not this file or folder., schema: {type: string, pattern: '^/'}}
        - {name: patch, in: query, description: Answer with a unified diff., schema: {type: boolean}}
      responses:
        "200":
          description: The changes in name order, or the patch
          content:
            application/json: {schema: {$ref: "#/components/schemas/Diff"}}
            application/octet-stream: *binary
      x-errors: [403, 404, 409, 412, 429]

components:
  parameters:
    snapshot_id:
      {name: snapshot_id, in: path, required: true, schema: {$ref: "#/components/schemas/SnapshotId"}}

  schemas:
    SnapshotId: {type: string, pattern: '^snap_[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$'}
    Checkpoint:
      description: A body that is no JSON object is ignored.
      properties:
        name: {type: [string, "null"], minLength: 1, maxLength: 256, description: Unique in the sandbox.}
    Schedule:
      description: A body that is no JSON object is ignored.
      properties:
        interval: {$ref: "#/components/schemas/Duration", description: "At least 1s; 5m by default."}
        keep: {type: [integer, "null"], minimum: 1, maximum: 100, default: 5}
    Rollback:
      type: object
      required: [snapshot_name]
      properties:
        snapshot_name:
          description: The name of one of the sandbox's snapshots, or any snapshot's id.
          type: string
          minLength: 1
          maxLength: 256
        auto_restart: {type: [boolean, "null"], default: true, description: If false it is left suspended.}
    Fork:
      description: What is left out is inherited, as it was when the snapshot was taken.
      type: object
      properties:
        count: {type: [integer, "null"], minimum: 1, maximum: 100, default: 1}
        name: {type: [string, "null"], maxLength: 252, description: "With several: NAME-1, NAME-2..."}
        unique_name: {$ref: "#/components/schemas/UniqueName"}
        env: {$ref: "#/components/schemas/Env", description: "Added, for new commands."}
        metadata: {$ref: "#/components/schemas/Metadata"}
        network_policy: {$ref: "#/components/schemas/NetworkPolicy"}
        max_lifetime: {$ref: "#/components/schemas/Lifetime"}
        wait_for_room: {$ref: "#/components/schemas/RoomWait"}
        network_closed: {type: [boolean, "null"], default: false}
    Forks:
      type: object
      x-all-required: true
      properties:
        snapshot_id: {$ref: "#/components/schemas/SnapshotId"}
        children: {type: array, items: {$ref: "#/components/schemas/Handle"}}
    Snapshot:
      type: object
      x-all-required: true
      properties:
        id: {$ref: "#/components/schemas/SnapshotId"}
        sandbox_id: {$ref: "#/components/schemas/SandboxId"}
        snapshot_type: {type: string, examples: [full]}
        state: {type: string, examples: [creating, ready, failed]}
        label: &text {type: [string, "null"]}
        retention_tier: {type: string, examples: [manual, periodic, fork]}
        size_bytes: {type: [integer, "null"]}
        stored_in: {enum: [node, bucket]}
        resources: {$ref: "#/components/schemas/Resources"}
        template: *text
        template_digest: *text
        failure_reason: *text
        created_at: {$ref: "#/components/schemas/Time"}
    Tree:
      type: object
      x-all-required: true
      properties:
        nodes:
          type: array
          items:
            type: object
            x-all-required: true
            properties:
              id: *either
              type: {enum: [sandbox, snapshot]}
              name: *text
              retention_tier: *text
              state: {type: string}
              parent_id: *text
              created_at: {$ref: "#/components/schemas/Time"}
    Diff:
      type: object
      x-all-required: true
      properties:
        changes:
          type: array
          items:
            description: The file as it is in `to`; a deleted one as it was in `from`.
            type: object
            x-all-required: true
            properties:
              path: {type: string}
              change: {enum: [added, changed, deleted]}
              file_type: {$ref: "#/components/schemas/FileType"}
              size_bytes: {type: integer}
              mode: {type: integer}
