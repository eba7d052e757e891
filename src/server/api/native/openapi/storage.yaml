# Volumes, and the host's disk.
paths:
  /v1/volumes:
    post:
      operationId: createVolume
      tags: [volumes]
      summary: Create a volume; its id is the operation's target_id
      x-takes: [IdempotencyKey]
      x-body: CreateVolume
      x-replies: {202: Operation}
    get:
      operationId: listVolumes
      tags: [volumes]
      summary: List volumes, newest first
      x-takes: [Limit, Ref]
      parameters:
        - {name: after, in: query, schema: {type: string, pattern: '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'}}
      x-replies: {200: Volumes}
  /v1/volumes/{volume_id}:
    get:
      operationId: getVolume
      tags: [volumes]
      summary: Get a volume
      x-replies: {200: Volume}
    delete:
      operationId: deleteVolume
      tags: [volumes]
      summary: Delete a volume that no sandbox has
      x-takes: [IdempotencyKey]
      x-replies: {202: Operation}
  /v1/storage:
    get:
      operationId: getStorage
      tags: [server]
      summary: What takes the host's disk
      x-replies: {200: Storage}
  /v1/storage:collect:
    post:
      operationId: collect
      tags: [server]
      summary: Remove now what nothing needs
      x-replies: {200: Collected}
      x-errors: [409, 412, 429]

components:
  parameters:
    volume_id:
      {name: volume_id, in: path, required: true, schema: {$ref: "#/components/schemas/VolumeId"}}

  schemas:
    VolumeId: {type: string, pattern: '^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$'}
    CreateVolume:
      description: Exactly one of the two sizes.
      type: object
      properties:
        name: {type: [string, "null"], minLength: 1, maxLength: 256}
        type: {enum: [ebs, null]}
        size_gib: {type: [integer, "null"], minimum: 1, maximum: 128}
        size_mib: {type: [integer, "null"], minimum: 32, maximum: 131072}
    VolumeMount:
      type: object
      required: [volume_id, mount]
      properties:
        volume_id: {$ref: "#/components/schemas/VolumeId"}
        mount: &mount {type: string, pattern: '^/', maxLength: 1024}
        permissions: &permissions {enum: [read_write, read_only, null]}
    Volume:
      type: object
      x-all-required: true
      properties:
        id: {$ref: "#/components/schemas/VolumeId"}
        name: {type: [string, "null"]}
        type: {type: string}
        state: {type: string, examples: [provisioning, available, attached, deleting]}
        size_gib: {type: integer, description: Rounded up.}
        size_mib: {type: integer}
        node_id: {type: [string, "null"], description: In a cluster.}
        mounts:
          type: array
          items:
            type: object
            x-all-required: true
            properties:
              sandbox_id: {$ref: "#/components/schemas/SandboxId"}
              mount: *mount
              permissions: *permissions
        created_at: {$ref: "#/components/schemas/Time"}
        updated_at: {$ref: "#/components/schemas/Time"}
    Volumes:
      type: object
      x-all-required: true
      properties:
        volumes: {type: array, items: {$ref: "#/components/schemas/Volume"}}
        next_after: {type: [string, "null"]}
    Storage:
      type: object
      x-all-required: true
      properties:
        filesystem:
          type: object
          x-all-required: true
          properties:
            type: {type: string, examples: [btrfs, xfs, ext4, other]}
            reflinks: {type: boolean}
            total_bytes: {type: integer}
            free_bytes: {type: integer}
        items:
          type: array
          items:
            type: object
            required: [kind, id, bytes, exclusive_bytes]
            properties:
              kind:
                type: string
                examples: [sandbox, snapshot, volume, pool, base, engine, template, kernel, asset]
              id: {type: string}
              name: {type: string}
              bytes: {type: integer}
              exclusive_bytes: {type: integer, description: What deleting it alone would free.}
    Collected: {type: object, x-all-required: true, properties: {freed_bytes: {type: integer}}}
