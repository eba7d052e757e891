# What sandboxes start from.
paths:
  /v1/templates:
    get:
      operationId: listTemplates
      tags: [templates]
      summary: List templates by name
      x-takes: [Limit]
      parameters:
        - name: cursor
          in: query
          description: The next_cursor of the page before.
          schema: {type: string, pattern: '^pc1_templates\.[0-9a-f]{1,512}$'}
      x-page: Template
      x-errors: [412]
  /v1/templates/{name}:
    get:
      operationId: getTemplate
      tags: [templates]
      summary: Get a template by name or alias
      parameters:
        - name: name
          in: path
          required: true
          schema: {type: string, pattern: '^[A-Za-z0-9._-]{1,255}$', examples: [base]}
      x-replies: {200: Template}
      x-errors: [412]
    delete:
      operationId: deleteTemplate
      tags: [templates]
      summary: Delete one tag, or all; sandboxes made from it are not affected
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
        - {name: tag, in: query, schema: {type: string}}
      x-replies: {200: Ok}
      x-errors: [409]
  /v1/templates:import:
    post:
      operationId: importTemplate
      tags: [templates]
      summary: Make a template of an image in a registry, or of layers that were sent
      x-body: ImportTemplate
      responses: &events
        "200":
          description: >-
            Events of the types progress {message} and output {data_base64}, and last either done
            {template} or error {code, message, details}. The job ends if the client leaves.
          content: {text/event-stream: {schema: {$ref: "#/components/schemas/StreamEvent"}}}
      x-errors: [429]
  /v1/templates:build:
    post:
      operationId: buildTemplate
      tags: [templates]
      summary: Make a template of a Dockerfile
      parameters:
        - name: X-Berth-Options
          in: header
          required: true
          content: {application/json: {schema: {$ref: "#/components/schemas/BuildTemplate"}}}
      requestBody: &archive
        required: true
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses: *events
      x-errors: [413, 422, 429]
  /v1/templates:tag:
    post:
      operationId: tagTemplate
      tags: [templates]
      summary: Give a template another name or tag, and perhaps other settings
      x-body: TagTemplate
      x-replies: {200: Variant}
      x-errors: [404, 412, 429]
  /v1/templates:prune:
    post:
      operationId: pruneCache
      tags: [templates]
      summary: Empty the cache of layers and build steps
      x-replies: {200: Collected}
  /v1/layers:
    post:
      operationId: putLayer
      tags: [templates]
      summary: "Send a layer for an import: a tar archive, which may be compressed"
      parameters: [{name: digest, in: query, schema: {$ref: "#/components/schemas/Digest"}}]
      requestBody: *archive
      x-replies: {201: Layer}
  /v1/layers/{digest}:
    get:
      operationId: findLayer
      tags: [templates]
      summary: Whether a layer is here already
      parameters:
        - {name: digest, in: path, required: true, schema: {type: string, pattern: '^[0-9a-f]{64}$'}}
      x-replies: {200: Found}

components:
  schemas:
    Digest: {type: string, pattern: '^sha256:[0-9a-f]{64}$'}
    Layer:
      {type: object, x-all-required: true, properties: {digest: {$ref: "#/components/schemas/Digest"}}}
    Found: {type: object, x-all-required: true, properties: {found: {type: boolean}}}
    TagTemplate:
      type: object
      required: [source, name]
      properties:
        source: {type: string}
        <<: &settings
          name: {type: [string, "null"], description: "NAME or NAME:TAG."}
          start: &command {type: [string, array, "null"], items: {type: string}}
          ready: *command
          ready_timeout: {type: [string, "null"], examples: [30s]}
          resources: {$ref: "#/components/schemas/Resources", description: The default size of its sandboxes.}
    ImportTemplate:
      description: Either image or layers. With an image alone, an earlier import is reused.
      type: object
      properties:
        <<: *settings
        image: {type: [string, "null"]}
        layers: {type: [array, "null"], maxItems: 256, items: {$ref: "#/components/schemas/Digest"}}
        config: {type: [object, "null"], description: The OCI config of those layers.}
        registry_credentials: &credentials
          type: [object, "null"]
          description: "By host, {username, password} or {identity_token}."
          additionalProperties: {properties: {username: {}, password: {}, identity_token: {}}}
        insecure: &flag {type: [boolean, "null"]}
        pull: *flag
    BuildTemplate:
      type: object
      required: [name]
      properties:
        <<: *settings
        dockerfile: {type: [string, "null"], description: Its path in the archive.}
        target: {type: [string, "null"]}
        build_args: {type: [object, "null"], additionalProperties: {type: string}}
        network_policy: {$ref: "#/components/schemas/NetworkPolicy"}
        secrets: {type: [array, "null"], items: {type: string}}
        registry_credentials: *credentials
        insecure: *flag
        pull: *flag
        no_cache: *flag
    Template:
      type: object
      required: [name, aliases, description, created_at, updated_at, variants]
      properties:
        name: {type: string}
        aliases: {type: array, items: {type: string}}
        description: {type: [string, "null"]}
        created_at: {$ref: "#/components/schemas/OptionalTime"}
        updated_at: {$ref: "#/components/schemas/OptionalTime"}
        variants:
          type: array
          items: {$ref: "#/components/schemas/Variant"}
    Variant:
      type: object
      x-all-required: true
      properties:
        reference: {type: string}
        content_hash: {type: string}
        runtime: {type: [string, "null"], description: "Null: it runs on any VMM."}
        arch: {type: string}
        built_at: {$ref: "#/components/schemas/OptionalTime"}
        artifact_size_bytes: {type: integer}
        source: {type: [string, "null"], description: The image that it was imported from.}
        resources: {type: object}
        start: {type: [array, "null"], items: {type: string}}
        ready: {type: [array, "null"], items: {type: string}}
