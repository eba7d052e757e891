# Sandboxes and their operations.
paths:
  /v1/sandboxes:
    post:
      operationId: createSandbox
      tags: [sandboxes]
      summary: Create a sandbox
      x-takes: [IdempotencyKey, Prefer]
      x-body: Create
      x-replies: {202: Handle}
      x-errors: [412]
    get:
      operationId: listSandboxes
      tags: [sandboxes]
      summary: List sandboxes, newest first
      x-takes: [Limit, Ref]
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/SandboxState"}}
        - name: label
          in: query
          description: KEY=VALUE in its metadata. With a filter, a page may be short and not the last.
          schema: {type: array, maxItems: 64, items: {type: string, pattern: "="}}
        - name: cursor
          in: query
          description: The next_cursor of the page before.
          schema: {type: string, pattern: '^pc1_sandboxes\.[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'}
      x-page: Sandbox
  /v1/sandboxes/{sandbox_id}:
    get:
      operationId: getSandbox
      tags: [sandboxes]
      summary: Get a sandbox
      x-replies: {200: Sandbox}
    delete:
      <<: &action
        tags: [sandboxes]
        x-takes: [IdempotencyKey, Prefer]
        x-replies: {202: Handle}
        x-errors: [429]
      operationId: deleteSandbox
      summary: Delete a sandbox, with its disk and its output
      parameters:
        - name: force
          in: query
          description: Wait neither for earlier operations nor for the guest to write out its volumes.
          schema: {type: boolean}
    patch:
      <<: *action
      operationId: updateSandbox
      summary: Change its metadata or policies; the operation ends once they are in force
      x-body: Update
  /v1/sandboxes/{sandbox_id}:pause:
    post: {<<: *action, operationId: pauseSandbox, summary: Freeze it in memory}
  /v1/sandboxes/{sandbox_id}:resume:
    post: {<<: *action, operationId: resumeSandbox, summary: The same as wake}
  /v1/sandboxes/{sandbox_id}:suspend:
    post: {<<: *action, operationId: suspendSandbox, summary: "Save its memory, and free the VM"}
  /v1/sandboxes/{sandbox_id}:wake:
    post:
      <<: *action
      operationId: wakeSandbox
      summary: Let a paused or suspended sandbox run again
      x-optional-body: Wake
  /v1/sandboxes/{sandbox_id}:stop:
    post: {<<: *action, operationId: stopSandbox, summary: "Shut it down, and keep only the disk"}
  /v1/sandboxes/{sandbox_id}:kill:
    post: {<<: *action, operationId: killSandbox, summary: Stop it without waiting for the guest}
  /v1/sandboxes/{sandbox_id}:start:
    post: {<<: *action, operationId: startSandbox, summary: Boot a stopped sandbox from its disk}
  /v1/sandboxes/{sandbox_id}:restore:
    post: {<<: *action, operationId: restoreSandbox, summary: The same as wake}
  /v1/sandboxes/{sandbox_id}:set_timeout:
    post:
      operationId: setTimeout
      tags: [sandboxes]
      summary: Replace its idle policy with a timeout, counted from now
      x-takes: [IdempotencyKey]
      x-body: SetTimeout
      x-replies: {200: Timeout}
  /v1/sandboxes/{sandbox_id}/network-policy:
    get:
      operationId: getNetworkPolicy
      tags: [sandboxes]
      summary: Get its network policy, with an ETag; 404 if it has none
      x-replies: {200: NetworkPolicy}
  /v1/sandboxes/{sandbox_id}/stats:
    get:
      operationId: getStats
      tags: [sandboxes]
      summary: What a running or paused sandbox uses. This is no access.
      x-replies: {200: Stats}
      x-errors: [409]
  /v1/sandboxes/{sandbox_id}/metrics-stream:
    get:
      operationId: streamStats
      tags: [sandboxes]
      summary: Stats as the event `metrics`, once a second, for as long as it has a VM
      responses: &stream
        "200": {description: The stream, content: {text/event-stream: {schema: {$ref: "#/components/schemas/StreamEvent"}}}}
      x-errors: [409]
  /v1/sandboxes/{sandbox_id}/lifecycle-events:
    get:
      operationId: streamLifecycleEvents
      tags: [sandboxes]
      summary: Each OperationEvent of the sandbox, past and to come, until it is deleted
      description: Sequences rise by steps of any size. Last-Event-ID resumes.
      responses: *stream
  /v1/events:
    get:
      operationId: listStateEvents
      tags: [sandboxes]
      summary: "A week of the project's changes of state: a page, or with Accept: text/event-stream a stream"
      x-takes: [Limit]
      parameters:
        - {name: sandbox, in: query, schema: {$ref: "#/components/schemas/SandboxId"}}
        - {name: since, in: query, schema: {$ref: "#/components/schemas/Time"}}
        - {name: cursor, in: query, schema: {type: string, pattern: '^pc1_state\.[0-9]{1,18}$'}}
      x-page: StateEvent
  /v1/operations/{operation_id}/events:
    get:
      operationId: listOperationEvents
      tags: [operations]
      summary: "An operation's events: a page, or with Accept: text/event-stream a stream to its end"
      x-takes: [Limit]
      parameters:
        - {name: cursor, in: query, schema: {type: string, pattern: '^pc1_events\.[0-9]{1,9}$'}}
      x-page: OperationEvent
  /v1/operations/{operation_id}:
    get:
      operationId: getOperation
      tags: [operations]
      summary: Get an operation
      x-takes: [Prefer]
      x-replies: {200: Operation}

components:
  parameters:
    sandbox_id:
      {name: sandbox_id, in: path, required: true, schema: {$ref: "#/components/schemas/SandboxId"}}
    operation_id:
      {name: operation_id, in: path, required: true, schema: {$ref: "#/components/schemas/OperationId"}}
    Ref:
      name: ref
      in: query
      description: Only those with this name or id, or whose short id starts with these 4 to 12 digits.
      schema: {type: string}

  schemas:
    SandboxId: {type: string, pattern: '^sbx_[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$'}
    OperationId: {type: string, pattern: '^op_[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$'}
    Duration:
      description: Positive.
      type: [string, "null"]
      pattern: '^[0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)$'
      not: {type: string, pattern: '^[0.]+[a-z]+$'}
      examples: [30s, 1.5m, 2d]
    Lifetime:
      $ref: "#/components/schemas/Duration"
      description: It is deleted so long after its create, in any state. At most 3650d.
    RoomWait:
      $ref: "#/components/schemas/Duration"
      description: How long to stand in line if the host is full. At most 1d.
    Name: {type: [string, "null"], maxLength: 256}
    UniqueName:
      description: Answer 409 if a sandbox of the project has the name, and 400 if it is only spaces.
      type: [boolean, "null"]
    Env:
      description: At most 64 KiB in all.
      type: [object, "null"]
      maxProperties: 256
      propertyNames: {pattern: '^[^=]{1,128}$'}
      additionalProperties: {type: string, maxLength: 8192}
    Metadata:
      description: At most 16 KiB in all.
      type: [object, "null"]
      maxProperties: 64
      propertyNames: {minLength: 1, maxLength: 128}
      additionalProperties:
        anyOf: [{type: string, maxLength: 1024}, {type: integer, format: int64}, {type: boolean}]
    Resources:
      type: [object, "null"]
      properties:
        vcpu: {type: [integer, "null"], minimum: 1, maximum: 32}
        memory_mib: {type: [integer, "null"], minimum: 128, maximum: 65536}
        disk_mib: {type: [integer, "null"], minimum: 32, maximum: 131072}
    Create:
      type: object
      required: [template]
      properties:
        template:
          type: string
          pattern: '^[A-Za-z0-9._-]{1,255}(:[A-Za-z0-9._-]{1,255}|@sha256:[0-9a-fA-F]{12,64})?$'
          examples: [base]
        runtime: {enum: [fc, firecracker, null], description: "Either means this host's best VMM."}
        name: {$ref: "#/components/schemas/Name"}
        unique_name: {$ref: "#/components/schemas/UniqueName"}
        env: {$ref: "#/components/schemas/Env"}
        metadata: {$ref: "#/components/schemas/Metadata"}
        resources: {$ref: "#/components/schemas/Resources"}
        network_policy: {$ref: "#/components/schemas/NetworkPolicy"}
        secrets:
          type: [array, "null"]
          maxItems: 64
          items: {$ref: "#/components/schemas/SecretName"}
        idle_timeout:
          $ref: "#/components/schemas/Duration"
          description: From 1s to 3650d. Without it, 6h, and an access does not wake the sandbox.
        idle_action: {enum: [suspend, delete, null]}
        auto_lifecycle: {$ref: "#/components/schemas/AutoLifecycle"}
        max_lifetime: {$ref: "#/components/schemas/Lifetime"}
        wait_for_room: {$ref: "#/components/schemas/RoomWait"}
        volume_mounts:
          type: [array, "null"]
          maxItems: 8
          items: {$ref: "#/components/schemas/VolumeMount"}
    AutoLifecycle:
      description: In place of idle_timeout and idle_action. With no stage, nothing ever happens.
      type: [object, "null"]
      properties:
        wake:
          type: [object, "null"]
          properties: {"on": {type: [array, "null"], maxItems: 2, items: {enum: [access, command]}}}
        inheritable: {type: [boolean, "null"], description: "If false, forks get the default policy."}
        condition_sets:
          type: [object, "null"]
          description: "By name: {kind: inactivity, activity_source: access, command or guest}."
          additionalProperties: {properties: {kind: {}, activity_source: {}}}
        stages:
          type: [array, "null"]
          maxItems: 100
          items:
            type: object
            required: [condition_set, at, action]
            properties:
              condition_set: {type: string, examples: [access_idle, command_idle, guest_activity]}
              at: {$ref: "#/components/schemas/Duration"}
              action: {enum: [pause, suspend, stop, delete]}
    Update:
      type: object
      properties:
        metadata: {$ref: "#/components/schemas/Metadata", description: Replaces the old.}
        network_policy:
          type: [object, "null"]
          required: [mode]
          properties:
            mode: &mode {enum: [set, inherit_template_default]}
            policy: {$ref: "#/components/schemas/NetworkPolicy"}
        auto_lifecycle:
          type: [object, "null"]
          required: [mode]
          properties: {mode: *mode, policy: {$ref: "#/components/schemas/AutoLifecycle"}}
    SetTimeout:
      type: object
      required: [timeout]
      properties: {timeout: {$ref: "#/components/schemas/Duration"}}
    Timeout:
      type: object
      x-all-required: true
      properties:
        sandbox_id: {$ref: "#/components/schemas/SandboxId"}
        idle_timeout: {$ref: "#/components/schemas/Duration"}
        expires_at: {$ref: "#/components/schemas/OptionalTime"}
    Stats:
      type: object
      x-all-required: true
      properties:
        sandbox_id: {$ref: "#/components/schemas/SandboxId"}
        cpu_max: {type: string, examples: ["100000 100000"]}
        cpu_usage_usec: &count {type: integer}
        memory_max: *count
        memory_current: &guests {type: [integer, "null"], description: "The guest's word, or null."}
        host_memory_bytes: {type: integer, description: What the VM shares with no other.}
        pids_max: *guests
        pids_current: *guests
        network_tx_bytes: *count
        network_rx_bytes: *count
        net_gateway_reachable: {type: boolean}
        tcp_active_connections: *count
        tcp_total_connections: *count
        tcp_denied_connections: *count
        udp_active_mappings: {const: 0, description: No UDP is forwarded.}
        bytes_forwarded: *count
    OperationEvent:
      type: object
      x-all-required: true
      properties:
        operation_id: {$ref: "#/components/schemas/OperationId"}
        sequence: {type: integer}
        event_type:
          type: string
          examples: [operation.created, operation.claimed, operation.requeued, operation.completed,
                     operation.failed, operation.canceled]
        event:
          type: object
          required: [kind]
          properties: {kind: {type: string}, sandbox_state: {$ref: "#/components/schemas/SandboxState"}}
        created_at: {$ref: "#/components/schemas/Time"}
    StateEvent:
      type: object
      x-all-required: true
      properties:
        id: {type: integer, description: Rises by steps of any size.}
        time: {$ref: "#/components/schemas/Time"}
        sandbox_id: {$ref: "#/components/schemas/SandboxId"}
        name: {type: [string, "null"]}
        state: {$ref: "#/components/schemas/SandboxState"}
        state_reason: {type: [string, "null"]}
        state_message: {type: [string, "null"]}
    Wake:
      description: A body that is no JSON object is ignored.
      properties:
        cold: {type: [boolean, "null"], description: "Drop the saved memory, and boot from the disk."}
        wait_for_room: {$ref: "#/components/schemas/RoomWait"}
    Handle:
      type: object
      required: [operation_id, sandbox_id]
      properties:
        operation_id: {$ref: "#/components/schemas/OperationId"}
        sandbox_id: {$ref: "#/components/schemas/SandboxId"}
        snapshot_id: {$ref: "#/components/schemas/SnapshotId"}
        operation: {$ref: "#/components/schemas/Operation", description: Only if it has ended.}
    SandboxState:
      type: string
      examples: [creating, starting, running, pausing, paused, resuming, suspending, suspended,
                 restoring, stopping, stopped, failed, deleting, deleted]
    Sandbox:
      type: object
      x-all-required: true
      properties:
        id: {$ref: "#/components/schemas/SandboxId"}
        name: {type: [string, "null"]}
        state: {$ref: "#/components/schemas/SandboxState"}
        state_reason:
          type: [string, "null"]
          description: Null unless something other than a call brought the state about.
          examples: [vm_lost, vm_exited, guest_fault, host_fault, idle, shutdown, host_shutdown,
                     memory_pressure, waiting_for_room, wake_failed, node_drain, node_lost, recovered,
                     host_disk_full, filesystem_failed]
        state_message: {type: [string, "null"]}
        failure_code: {type: [string, "null"], examples: [runtime_failure]}
        conditions:
          type: array
          items:
            type: object
            x-all-required: true
            properties:
              condition_type: {type: string, examples: [ready, network_ready]}
              status: {enum: ["true", "false", unknown]}
              reason: {type: string}
              message: {type: string}
        template: {type: [string, "null"]}
        template_digest: {type: [string, "null"]}
        runtime: {type: [string, "null"], description: The VMM that ran., examples: [firecracker, qemu]}
        accel: {type: [string, "null"], examples: [kvm, tcg]}
        resources: {$ref: "#/components/schemas/Resources", description: As requested.}
        effective_resources: {$ref: "#/components/schemas/Resources"}
        metadata: {$ref: "#/components/schemas/Metadata"}
        expires_at: {$ref: "#/components/schemas/OptionalTime"}
        idle_timeout: {$ref: "#/components/schemas/Duration"}
        idle_action: {type: [string, "null"], examples: [suspend, delete]}
        auto_lifecycle: {$ref: "#/components/schemas/AutoLifecycle"}
        volume_mounts: {type: array, items: {$ref: "#/components/schemas/VolumeMount"}}
        secrets: {type: array, items: {type: string}, description: Those of the project.}
        max_lifetime: {$ref: "#/components/schemas/Lifetime"}
        node_id: {type: [string, "null"], description: In a cluster.}
        stored_in: {enum: [node, bucket], description: Whether its present state would outlast its node.}
        last_stored_at: {$ref: "#/components/schemas/OptionalTime", description: In the bucket.}
        ends_at: {$ref: "#/components/schemas/OptionalTime"}
        origin_snapshot_id: {type: [string, "null"], description: What it was forked from.}
        origin_sandbox_id: {type: [string, "null"], description: That snapshot's sandbox.}
        snapshot_schedule: {$ref: "#/components/schemas/Schedule"}
        created_at: {$ref: "#/components/schemas/Time"}
        updated_at: {$ref: "#/components/schemas/Time"}
    Operation:
      type: object
      x-all-required: true
      properties:
        id: {$ref: "#/components/schemas/OperationId"}
        kind: {type: string, examples: [create_sandbox, suspend_sandbox]}
        state: {type: string, examples: [queued, running, succeeded, failed, canceled]}
        target_type: {type: string, examples: [sandbox, volume]}
        target_id: {type: string}
        progress_message: {type: string}
        terminal_error_code: {type: [string, "null"], description: "An Error's code, or operation_failed."}
        terminal_error:
          type: [object, "null"]
          required: [operation_id, kind, message]
          properties:
            operation_id: {$ref: "#/components/schemas/OperationId"}
            kind: {type: string}
            message: {type: string}
            reason: {type: string}
        result:
          type: [object, "null"]
          required: [type]
          properties:
            type: {type: string, examples: [sandbox, volume]}
            sandbox_id: {$ref: "#/components/schemas/SandboxId"}
            state: {$ref: "#/components/schemas/SandboxState"}
            action: {type: string}
            snapshot_id: {$ref: "#/components/schemas/SnapshotId"}
            volume_id: {$ref: "#/components/schemas/VolumeId"}
            controller_response: {type: "null"}
        created_at: {$ref: "#/components/schemas/Time"}
        started_at: {$ref: "#/components/schemas/OptionalTime"}
        completed_at: {$ref: "#/components/schemas/OptionalTime"}
        updated_at: {$ref: "#/components/schemas/Time"}
