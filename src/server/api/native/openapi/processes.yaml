# Commands, their processes and their streams.
paths:
  /v1/sandboxes/{sandbox_id}/commands:
    post:
      operationId: createCommand
      tags: [commands]
      summary: Make a command, which runs at the first attach
      description: "With `Accept: text/event-stream` it runs now, and the reply is its stream."
      x-takes: [IdempotencyKey]
      x-body: Cmd
      responses:
        "201":
          description: The command, or a stream that leads with it
          content:
            application/json: {schema: {$ref: "#/components/schemas/Command"}}
            text/event-stream: &frames
              schema: {type: string, description: Each record's data is a ServerFrame.}
      x-errors: [403, 429]
  /v1/sandboxes/{sandbox_id}/processes:
    get:
      operationId: listProcesses
      tags: [commands]
      summary: List the processes that commands started, by id
      x-takes: [Limit]
      parameters:
        - name: cursor
          in: query
          description: The next_cursor of the page before.
          schema: {type: string, pattern: '^pc1_processes\.[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'}
        - {name: state, in: query, schema: {enum: [running, all], default: running}}
      x-page: Process
      x-errors: [409, 429]
  /v1/sandboxes/{sandbox_id}/processes/{process_id}:
    get:
      operationId: getProcess
      tags: [commands]
      summary: Get a process, once it has started
      x-replies: {200: Process}
      x-errors: [409, 429]
  /v1/sandboxes/{sandbox_id}/processes/{process_id}:kill:
    post:
      operationId: killProcess
      tags: [commands]
      summary: Send SIGKILL
      x-replies: {200: Ok}
      x-errors: [409, 429]
  /v1/sandboxes/{sandbox_id}/processes/{process_id}:signal:
    post:
      operationId: signalProcess
      tags: [commands]
      summary: Send a signal
      x-body: Signal
      x-replies: {200: Ok}
      x-errors: [409, 429]
  /v1/sandboxes/{sandbox_id}/processes/{process_id}:attach:
    post:
      operationId: createSession
      tags: [commands]
      summary: Get a new session and token for a process that has started
      x-replies: {201: Command}
      x-errors: [409, 429]
  /v1/sandboxes/{sandbox_id}/processes/{process_id}/events:
    get:
      operationId: readProcess
      tags: [streams]
      summary: Read a process's output with the API token, leaving its stdin alone
      x-takes: [LastEventId]
      parameters:
        - name: follow
          in: query
          description: With false, the stream ends after what is logged now.
          schema: {type: boolean, default: true}
      responses: &stream
        "200": {description: The stream, content: {text/event-stream: *frames}}
      x-errors: [409, 429]
  /v1/sessions/{session_id}/events:
    get:
      operationId: streamSession
      tags: [streams]
      summary: Start the command if nothing has, close its stdin, and follow its output
      security: [{attachToken: []}]
      x-takes: [LastEventId]
      responses: *stream
      x-errors: [403, 409, 429]
  /v1/sessions/{session_id}/attach:
    get:
      operationId: attachSession
      tags: [streams]
      summary: Start the command if nothing has, and attach a WebSocket to it
      description: >-
        Text messages are a ClientFrame one way and a ServerFrame the other. The token can also come
        as a subprotocol, or in a first frame of type attach. For a port's session, binary messages
        carry TCP; or send `Upgrade: tcp`, and the connection itself does.
      security: [{attachToken: []}, {}]
      x-takes: [LastEventId]
      responses: {"101": {description: The WebSocket}}
      x-errors: [403, 409, 429]

components:
  parameters:
    process_id:
      {name: process_id, in: path, required: true, schema: {$ref: "#/components/schemas/ProcessId"}}
    session_id:
      {name: session_id, in: path, required: true, schema: {$ref: "#/components/schemas/SessionId"}}
    LastEventId:
      name: Last-Event-ID
      in: header
      description: Go on after the event with this id, a whole number below 2^53.
      schema: {type: string, pattern: '^\s*[0-9]*\s*$'}

  schemas:
    ProcessId: {type: string, pattern: '^proc_[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$'}
    User: {type: [string, "null"], maxLength: 256, description: root by default., examples: [user]}
    Base64:
      type: string
      pattern: '^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$'
    Cmd:
      type: object
      required: [command]
      properties:
        command:
          description: The program and its arguments; at most 256 KiB in all.
          type: array
          minItems: 1
          maxItems: 4096
          items: {type: string}
          examples: [[echo, hello]]
        cwd: {type: [string, "null"], maxLength: 4096, description: The user's home by default.}
        env:
          description: At most 64 KiB in all.
          type: [object, "null"]
          maxProperties: 256
          propertyNames: {pattern: '^[A-Za-z_][A-Za-z0-9_]{0,127}$'}
          additionalProperties: {type: string, maxLength: 8192}
        user: {$ref: "#/components/schemas/User"}
        timeout: {$ref: "#/components/schemas/Duration"}
        stdin: {type: [boolean, "null"], description: Keep stdin open for a WebSocket.}
        pty:
          description: Give it a terminal, of 80 by 24 if a size is 0 or missing.
          type: [object, "null"]
          properties:
            cols: &terminal_size {type: [integer, "null"], minimum: 0, maximum: 65535}
            rows: *terminal_size
        detach: {type: [boolean, "null"], description: "Start it now, with nobody attached."}
    Command:
      type: object
      x-all-required: true
      properties:
        session_id: {$ref: "#/components/schemas/ProcessId"}
        process_id: {$ref: "#/components/schemas/ProcessId"}
        sandbox_id: {$ref: "#/components/schemas/SandboxId"}
        state: {type: string, examples: [pending]}
        attach:
          type: object
          x-all-required: true
          properties:
            url: {type: string}
            events_url: {type: string}
            token: {type: string, pattern: '^dpt_[0-9a-f]{64}$'}
            expires_at: {$ref: "#/components/schemas/Time"}
            token_transport: {type: array, items: {type: string}}
        created_at: {$ref: "#/components/schemas/Time"}
        updated_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
    Signal:
      type: object
      required: [signal]
      properties: {signal: &signal {type: integer, minimum: 1, maximum: 64}}
    ExitStatus: {type: string, examples: [exited, signaled, timed_out, unknown]}
    Process:
      description: The fields from state on are there once it has ended.
      type: object
      required: [process_id, pid, command, cwd, user, tag, pty, started_at]
      properties:
        process_id: {$ref: "#/components/schemas/ProcessId"}
        pid: {type: integer}
        command: {type: array, items: {type: string}}
        cwd: {type: [string, "null"]}
        user: {type: [string, "null"]}
        tag: {type: [string, "null"]}
        pty: {type: boolean}
        started_at: {$ref: "#/components/schemas/OptionalTime"}
        state: {const: exited}
        exit_code: {type: integer}
        exit_status: {$ref: "#/components/schemas/ExitStatus"}
        signal: {type: integer}
        out_of_memory: {type: boolean}
        ended_at: {$ref: "#/components/schemas/OptionalTime"}
    ServerFrame:
      description: docs/api.md says which type has which fields.
      type: object
      required: [type]
      properties:
        type:
          type: string
          examples: [command, attached, process_started, stdout, stderr, process_exited,
                     resync_required, input_accepted, control_accepted, error, closed]
        id: {type: integer, description: For Last-Event-ID.}
        seq: {type: integer}
        command: {$ref: "#/components/schemas/Command"}
        session_id: {$ref: "#/components/schemas/ProcessId"}
        route_generation: {type: integer}
        current_node_id: {type: string}
        stdin_offset: {type: integer, description: How many bytes of stdin the guest has.}
        process_id: {$ref: "#/components/schemas/ProcessId"}
        pid: {type: [integer, "null"]}
        data_base64: {$ref: "#/components/schemas/Base64"}
        exit_code: {type: integer}
        status: {$ref: "#/components/schemas/ExitStatus"}
        output_truncated: {type: boolean}
        out_of_memory: {type: boolean}
        reason: {type: string}
        code: {type: string}
        message: {type: string}
        retryable: {type: boolean}
        details: {type: object, additionalProperties: {type: string}}
    ClientFrame:
      type: object
      required: [type]
      properties:
        type: {enum: [attach, input, close_stdin, resize, signal, heartbeat, close]}
        seq: {type: integer, minimum: 0, description: Comes back in the acknowledgement.}
        token: {type: string, description: Of attach.}
        last_event_id: {type: integer, minimum: 0, description: Of attach.}
        data_base64: {$ref: "#/components/schemas/Base64"}
        offset: {type: integer, minimum: 0, description: "Of input: where in stdin it starts."}
        cols: *terminal_size
        rows: *terminal_size
        signal: *signal
