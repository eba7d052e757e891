# The way in to servers that run in a sandbox.
paths:
  /v1/sandboxes/{sandbox_id}/port-sessions:
    post:
      operationId: createPortSession
      tags: [ports]
      summary: Get a token for one port, good for 24 hours unless expires_in says otherwise
      x-takes: [IdempotencyKey]
      x-body: CreatePortSession
      x-replies: {201: Session}
  /v1/sandboxes/{sandbox_id}/protocol-sessions:
    post:
      operationId: createProtocolSession
      tags: [ports]
      summary: The same for a browser's DevTools port
      x-takes: [IdempotencyKey]
      x-body: CreateProtocolSession
      x-replies: {201: Session}
  /v1/sandboxes/{sandbox_id}/sessions:
    get:
      operationId: listSessions
      tags: [ports]
      summary: List sessions, oldest first
      x-takes: [Limit]
      parameters:
        - {name: kind, in: query, schema: {enum: [process, terminal, port, protocol]}}
        - name: cursor
          in: query
          schema: {type: string, pattern: '^pc1_sessions\.[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'}
      x-page: Session
  /v1/sandboxes/{sandbox_id}/sessions/{session_id}:
    get:
      operationId: getSession
      tags: [ports]
      summary: Get a session
      x-replies: {200: Session}
    delete:
      operationId: revokeSession
      tags: [ports]
      summary: Revoke a session's tokens
      x-replies: {200: Session}
  /v1/sandboxes/{sandbox_id}/ports:
    get:
      operationId: listPorts
      tags: [ports]
      summary: List the ports that have a setting; the others are private
      x-replies: {200: Exposures}
  /v1/sandboxes/{sandbox_id}/ports/{port}/open:
    post:
      operationId: openPort
      tags: [ports]
      summary: Make a port private or public
      x-takes: [IdempotencyKey, Port]
      x-optional-body: OpenPort
      x-replies: {200: OneExposure}
      x-errors: [429]
  /v1/sandboxes/{sandbox_id}/ports/{port}/close:
    post:
      operationId: closePort
      tags: [ports]
      summary: Refuse all new connections to a port
      x-takes: [IdempotencyKey, Port]
      x-replies: {200: OneExposure}
      x-errors: [429]
  /v1/sessions/{session_id}/proxy:
    get: &proxy
      operationId: proxyRoot
      tags: [ports]
      summary: HTTP or WebSocket to the session's port, by any method
      security: [{attachToken: []}]
      responses: {default: {description: The guest's reply}}
      x-errors: [403, 409, 502]
  /v1/sessions/{session_id}/proxy/{rest}:
    get:
      <<: *proxy
      operationId: proxy
      parameters: [{name: rest, in: path, required: true, schema: {type: string}}]

components:
  parameters:
    Port:
      name: port
      in: path
      required: true
      description: 0 stands for every port that has no setting of its own.
      schema: {type: integer, minimum: 0, maximum: 65535}

  schemas:
    SessionId:
      type: string
      pattern: '^(proc|port|proto)_[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$'
    CreatePortSession:
      type: object
      required: [port, protocol]
      properties:
        port: &port {type: integer, minimum: 1, maximum: 65535}
        protocol: {enum: [http, tcp]}
        expires_in: &life {$ref: "#/components/schemas/Duration"}
    CreateProtocolSession:
      type: object
      required: [port, protocol]
      properties: {port: *port, protocol: {enum: [cdp]}, expires_in: *life}
    Session:
      type: object
      x-all-required: true
      properties:
        id: {$ref: "#/components/schemas/SessionId"}
        sandbox_id: {$ref: "#/components/schemas/SandboxId"}
        kind: {type: string, examples: [process, terminal, port, protocol]}
        state: {type: string, examples: [pending, open, revoked]}
        scopes: {type: array, items: {type: string}}
        target_port: {type: [integer, "null"]}
        target_protocol: {type: [string, "null"]}
        attach:
          description: Only when it is created.
          type: [object, "null"]
          properties:
            url: {type: string}
            token: {type: string}
            host_url: {type: string, description: For a browser; it holds the token.}
            expires_at: {$ref: "#/components/schemas/Time"}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
    OpenPort:
      type: object
      properties: {protocol: {enum: [tcp, null]}, visibility: {enum: [private, public, null]}}
    Exposure:
      type: object
      x-all-required: true
      properties:
        port: {type: integer}
        visibility: {type: string, examples: [private, public]}
        desired_state: {type: string, examples: [open, closed]}
        url: {type: [string, "null"]}
    OneExposure:
      type: object
      x-all-required: true
      properties: {exposure: {$ref: "#/components/schemas/Exposure"}}
    Exposures:
      type: object
      x-all-required: true
      properties: {exposures: {type: array, items: {$ref: "#/components/schemas/Exposure"}}}
