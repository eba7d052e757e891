# Policies, secrets and the network log.
paths:
  /v1/sandboxes/{sandbox_id}/network-policy:allow:
    post:
      operationId: allowDestination
      tags: [network]
      summary: Add a destination to the policy, as `berth net allow` does
      x-body: Allow
      x-replies: {202: Handle}
      x-errors: [409, 412]
  /v1/secrets:
    get: &list
      operationId: listSecrets
      tags: [network]
      summary: List secrets, without their values
      x-page: Secret
  /v1/secrets/{name}:
    put:
      operationId: putSecret
      tags: [network]
      summary: Set or rotate a secret; it answers once running sandboxes have the change
      x-takes: [SecretName]
      x-body: PutSecret
      x-replies: {200: Secret}
      x-errors: [404, 409, 429]
    delete:
      operationId: deleteSecret
      tags: [network]
      summary: Revoke a secret; it answers once running sandboxes have lost it
      x-takes: [SecretName]
      x-replies: {200: Ok}
      x-errors: [404, 409]
  /v1/sandboxes/{sandbox_id}/secrets:
    get: {<<: *list, operationId: listSandboxSecrets}
  /v1/sandboxes/{sandbox_id}/secrets/{name}:
    put:
      operationId: putSandboxSecret
      tags: [network]
      summary: Set or rotate a secret for this sandbox alone
      x-takes: [SecretName]
      x-body: PutSecret
      x-replies: {200: Secret}
      x-errors: [409, 429]
    delete:
      operationId: deleteSandboxSecret
      tags: [network]
      summary: Revoke a secret of this sandbox
      x-takes: [SecretName]
      x-replies: {200: Ok}
      x-errors: [409]
  /v1/credential-references:
    post:
      operationId: createCredentialReference
      tags: [network]
      summary: Give a secret the id that a credential rule needs
      x-body: CreateCredentialReference
      x-replies: {201: CredentialReference}
      x-errors: [404, 409]
  /v1/credential-references/{reference_id}:
    delete:
      operationId: deleteCredentialReference
      tags: [network]
      summary: Delete a reference that no policy uses
      responses: {204: {description: Deleted}}
      x-errors: [412]
  /v1/sandboxes/{sandbox_id}/network-log:
    get:
      operationId: getNetworkLog
      tags: [network]
      summary: Lookups, connections and requests, oldest first
      description: "With `Accept: text/event-stream` it follows the log, from Last-Event-ID."
      x-takes: [Limit]
      parameters:
        - {name: cursor, in: query, schema: {type: string, pattern: '^pc1_network\.[0-9]{1,18}$'}}
      x-page: NetworkLogEntry

components:
  parameters:
    SecretName:
      {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/SecretName"}}
    reference_id:
      {name: reference_id, in: path, required: true, schema: {type: string, format: uuid}}

  schemas:
    Allow:
      type: object
      x-all-required: true
      properties: {destination: {type: string, examples: ["pypi.org:443"]}}
    NetworkPolicy:
      description: Without one, only the hosts of the sandbox's secrets are open.
      type: [object, "null"]
      required: [egress]
      additionalProperties: false
      properties:
        version: {enum: [v1, null]}
        egress:
          type: object
          required: [default_action]
          additionalProperties: false
          properties:
            default_action: {enum: [allow, deny]}
            allow: &destinations
              {type: [array, "null"], maxItems: 1024, items: {$ref: "#/components/schemas/Destination"}}
            deny: *destinations
        tls_interception: {enum: ["on", "off", null], description: Credential rules need it on.}
        tls_interception_exemptions: *destinations
        network_credential_rules:
          {type: [array, "null"], maxItems: 256, items: {$ref: "#/components/schemas/CredentialRule"}}
        limits:
          type: [object, "null"]
          additionalProperties: false
          properties:
            connections: {type: [integer, "null"], minimum: 1, maximum: 1024}
            bytes_per_second: {type: [integer, "null"], minimum: 1024}
            quiet_refusals: {type: [boolean, "null"], description: Reset a refused connection at once.}
    Destination:
      description: Exactly one of ip, cidr, domain, wildcard_domain and profile.
      type: object
      additionalProperties: false
      properties:
        ip: {type: [string, "null"]}
        cidr: {type: [string, "null"]}
        domain: {type: [string, "null"]}
        wildcard_domain: {type: [string, "null"], description: "* or *.NAME"}
        profile: {type: [string, "null"], examples: [pypi, npm, github]}
        port: &port {type: [integer, "null"], minimum: 1, maximum: 65535}
        methods: &methods
          {type: [array, "null"], items: {enum: [GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS]}}
        path: &prefix
          {type: [string, "null"], pattern: '^/', description: Whole segments; * is any one.}
      examples: [{domain: example.com, port: 443}]
    CredentialRule:
      type: object
      required: [rule_id, destination, credential_header_bindings, supported_http_methods]
      additionalProperties: false
      properties:
        rule_id: {type: string, minLength: 1, maxLength: 128}
        destination:
          type: object
          required: [exact_host]
          additionalProperties: false
          properties: {exact_host: {type: string}, port: *port, path_prefix: *prefix}
        credential_header_bindings:
          type: array
          minItems: 1
          items:
            type: object
            required: [header_name, credential_reference_id]
            additionalProperties: false
            properties:
              header_name: {type: string}
              credential_reference_id: {type: string, format: uuid}
        supported_http_methods: *methods
    SecretName: {type: string, pattern: '^[A-Za-z_][A-Za-z0-9_]{0,127}$'}
    PutSecret:
      description: One of value and aws. Without hosts, a secret that exists keeps its binding.
      type: object
      additionalProperties: false
      properties:
        value: &value {type: [string, "null"], minLength: 8, maxLength: 16384, writeOnly: true}
        aws:
          type: [object, "null"]
          required: [access_key_id, secret_access_key]
          additionalProperties: false
          properties: {access_key_id: *value, secret_access_key: *value, session_token: *value}
        hosts: &texts {type: [array, "null"], minItems: 1, maxItems: 32, items: {type: string}}
        methods: *methods
        paths: *texts
        headers:
          <<: *texts
          description: Where its placeholder is replaced. By default Authorization and the usual key headers.
        query_parameters: {<<: *texts, description: Those whose whole value may be its placeholder.}
        plain_http: {type: [boolean, "null"]}
        expires_in: {$ref: "#/components/schemas/Duration"}
    Secret:
      type: object
      x-all-required: true
      properties:
        name: {$ref: "#/components/schemas/SecretName"}
        kind: {type: string, examples: [value, aws]}
        placeholder: {type: string}
        hosts: *texts
        methods: *methods
        paths: *texts
        headers: *texts
        query_parameters: *texts
        plain_http: {type: boolean}
        expires_at: {$ref: "#/components/schemas/OptionalTime"}
        updated_at: {$ref: "#/components/schemas/Time"}
    CreateCredentialReference:
      type: object
      required: [request_id, secret_arn]
      properties:
        provider: {enum: [berth, aws_secrets_manager, null], description: Either is berth's own.}
        request_id: {type: string, minLength: 1, maxLength: 128}
        secret_arn: {type: string, description: "A secret's name, or an ARN ending in :secret:NAME."}
    CredentialReference:
      type: object
      x-all-required: true
      properties: {credential_reference_id: {type: string, format: uuid}}
    NetworkLogEntry:
      type: object
      required: [id, time, kind, verdict, host]
      properties:
        id: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        kind: {type: string, examples: [lookup, connection, request, gap]}
        verdict: {type: string, examples: [allowed, refused, failed, closed, cut, dropped]}
        host: {type: string, description: Empty in a gap.}
        port: {type: integer}
        connection: {type: integer, description: The same in all entries of one connection.}
        rule: {type: string}
        why: {type: string}
        wanted: {type: string, description: What `berth net allow` takes to allow it.}
        hint: {type: string, description: "Where a placeholder was left, and the flag that would allow it."}
        method: {type: string}
        path: {type: string, description: Without the query.}
        status: {type: integer}
        secrets: {type: array, items: {type: string}, description: The names of those that it used.}
        masked: {type: boolean, description: The answer echoed a secret.}
        sent: {type: integer}
        received: {type: integer}
        dropped: {type: integer, description: "Of a gap: it stands for at least so many entries."}
        lost_allowed: {type: boolean, description: "Of a gap: an allowed destination may be missing."}
        lost_refused: {type: boolean, description: The same for a refused destination.}
