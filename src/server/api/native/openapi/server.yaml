# The document's head, what all routes share, and the server's own routes. embed.py merges the files
# of this folder and expands the shorthands that start with x-.
openapi: 3.1.0
info:
  title: berth
  summary: A microVM for each task.
  description: >-
    SPACE's native API with berth's additions. Every path also answers under /api. Unknown request
    fields are ignored, and null counts as missing. Lengths of strings are in bytes, and no string
    may hold a NUL. Replies may gain fields, enum values and frame types.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers: [{url: /}]
security: [{apiToken: []}]

paths:
  /healthz:
    get:
      operationId: getHealth
      tags: [server]
      summary: Whether the API answers
      security: []
      x-replies: {200: Ok}
  /readyz:
    get:
      operationId: getReadiness
      tags: [server]
      summary: Whether the server accepts work
      security: []
      x-replies: {200: Ok}
      x-errors: [503]
  /openapi.json:
    get:
      operationId: getOpenApi
      tags: [server]
      summary: This document
      security: []
      responses: &document
        "200":
          description: The document
          content: {application/json: {schema: {type: object}}}
  /openapi-m1.json:
    get:
      operationId: getStableOpenApi
      tags: [server]
      summary: This document, where SPACE has that of its stable routes
      security: []
      responses: *document
  /v1/server:
    get:
      operationId: getServer
      tags: [server]
      summary: The server's version, VMM and load
      x-replies: {200: Server}
  /v1/server:shutdown:
    post:
      operationId: shutDown
      tags: [server]
      summary: Suspend every sandbox, answer, and exit
      x-optional-body: Shutdown
      x-replies: {200: Ok}
      x-errors: [409, 412]

components:
  securitySchemes:
    apiToken: {type: http, scheme: bearer, description: What `berth env` prints as BERTH_TOKEN.}
    attachToken: {type: http, scheme: bearer, description: A Command's attach.token.}

  parameters:
    Limit:
      name: limit
      in: query
      description: Items on a page. 0 means 100, and more than 1000 means 1000.
      schema: {type: integer, minimum: 0, default: 100}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      required: true
      description: New for each request, and the same for its retries, which then take no effect.
      schema: {type: string, maxLength: 1024, pattern: '^[!-~][\t -~]*$'}
    Prefer:
      name: Prefer
      in: header
      description: >-
        `wait` holds the reply until the operation has ended, for 600 s at most; `wait=N` for N
        seconds. Other preferences are ignored.
      schema: {type: string}

  responses:
    Error:
      description: An error
      headers:
        x-request-id:
          description: The request's own x-request-id or x-correlation-id, or a new id.
          required: true
          schema: {type: string}
        Retry-After: {description: Seconds to wait after 429 and 503., schema: {type: integer}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    StreamError:
      description: An error, in the shape of the routes under /v1/sessions
      content: {application/json: {schema: {$ref: "#/components/schemas/StreamError"}}}

  schemas:
    StreamEvent:
      description: One of a stream's server-sent events.
      type: object
      required: [data]
      properties:
        event: {type: string}
        id: {type: string}
        data: {type: string, contentMediaType: application/json}
    Ok: {type: object, required: [ok], properties: {ok: {const: true}}}
    Time: {type: string, format: date-time}
    OptionalTime: {type: [string, "null"], format: date-time}
    Error:
      type: object
      required: [code, message, request_id, retryable, details]
      properties:
        code:
          type: string
          examples: [invalid_request, unauthorized, forbidden, not_found, conflict,
                     idempotency_conflict, failed_precondition, rate_limited, internal,
                     capacity_unavailable, service_unavailable]
        message: {type: string}
        request_id: {type: string}
        retryable: {type: boolean}
        details:
          type: array
          items:
            type: object
            required: [key, value]
            properties:
              key: {type: string, examples: [field, reason, resource, state, wake]}
              value: {type: string}
    StreamError:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message, retryable]
          properties:
            code: {type: string}
            message: {type: string}
            retryable: {type: boolean}
            details: {type: object, additionalProperties: {type: string}}
    Shutdown:
      type: object
      properties:
        wake_later: {type: [boolean, "null"], description: The next server wakes those that ran.}
    Server:
      type: object
      required: [version, vmm, accel, pool_ready, pool_size, live_sandboxes]
      properties:
        version: {type: string}
        vmm: {type: string, examples: [firecracker, qemu]}
        vmm_version: {type: string}
        accel: {type: string, examples: [kvm, tcg]}
        pool_ready: {type: integer}
        pool_size: {type: integer}
        live_sandboxes: {type: integer}
        max_sandboxes: {type: integer}
        promised_mib: {type: integer}
        max_memory_mib: {type: integer}
        room_mib: {type: integer, description: Real memory that is free beyond the reserve.}
