# A sandbox's files.
paths:
  /v1/sandboxes/{sandbox_id}/files:stat:
    post: &call
      operationId: statFile
      tags: [files]
      summary: Describe a path, without following a last link
      x-body: FilePath
      x-replies: {200: FileStat}
      x-errors: [403, 409, 412, 429]
  /v1/sandboxes/{sandbox_id}/files:list:
    post:
      <<: *call
      operationId: listFiles
      summary: List a folder
      x-body: FileList
      x-replies: {200: FileListing}
  /v1/sandboxes/{sandbox_id}/files:read:
    post:
      <<: *call
      operationId: readFile
      summary: Read a part of a file
      x-body: FileRead
      x-replies: {}
      responses: &bytes
        "200": {description: The bytes, content: {application/octet-stream: &binary {schema: {type: string, format: binary}}}}
  /v1/sandboxes/{sandbox_id}/files:write:
    post: &change
      <<: *call
      operationId: writeFile
      summary: Replace a file or append to it, whole or not at all
      x-takes: [IdempotencyKey]
      x-body: FileWrite
      x-replies: {200: Written}
  /v1/sandboxes/{sandbox_id}/files:write_batch:
    post:
      <<: *change
      operationId: writeFiles
      summary: Write small files in order, up to the first that fails
      x-body: FileWriteBatch
  /v1/sandboxes/{sandbox_id}/files:mkdir:
    post:
      <<: *change
      operationId: makeFolder
      summary: Make a folder, unless it exists
      x-body: FileMkdir
      x-replies: {200: Ok}
  /v1/sandboxes/{sandbox_id}/files:remove:
    post:
      <<: *change
      operationId: removeFile
      summary: Remove a path, if it exists
      x-body: FileRemove
      x-replies: {200: Ok}
  /v1/sandboxes/{sandbox_id}/files:rename:
    post:
      <<: *change
      operationId: renameFile
      summary: Rename a path
      x-body: FileRename
      x-replies: {200: Ok}
  /v1/sandboxes/{sandbox_id}/files:changes_enable:
    post: &unsupported
      operationId: enableFileChanges
      tags: [unsupported]
      summary: Always 404, with the reason not_supported
  /v1/sandboxes/{sandbox_id}/files:changes_disable:
    post: {<<: *unsupported, operationId: disableFileChanges}
  /v1/sandboxes/{sandbox_id}/files:modified:
    post: {<<: *unsupported, operationId: listModifiedFiles}
  /v1/sandboxes/{sandbox_id}/files/content:
    get: &transfer
      operationId: downloadFile
      tags: [files]
      summary: Download a file of any size
      x-takes: [Path, User]
      responses: *bytes
      x-errors: [403, 409, 412, 429]
    put:
      <<: *transfer
      operationId: uploadFile
      summary: Upload a file of any size, whole or not at all
      parameters:
        - name: If-None-Match
          in: header
          description: Only create it. If the path exists when the last byte has come, the answer is 412.
          schema: {enum: ["*"]}
        - {name: parents, in: query, description: Make missing folders., schema: {type: boolean}}
        - {name: mode, in: query, schema: {type: string, pattern: '^0*[0-7]{1,4}$', examples: ["644"]}}
      requestBody: {content: {application/octet-stream: *binary}}
      responses: {}
      x-replies: {200: Written}
  /v1/sandboxes/{sandbox_id}/files/archive:
    get:
      <<: *transfer
      operationId: downloadArchive
      summary: Download a path as a tar archive, whose top entry has the path's last name
      responses: {"200": {description: The archive, content: {application/x-tar: *binary}}}
    put:
      <<: *transfer
      operationId: uploadArchive
      summary: Unpack a tar archive in a folder, which is made if it is missing
      requestBody: {required: true, content: {application/octet-stream: *binary}}
      responses: {}
      x-replies: {200: Written}
  /v1/sandboxes/{sandbox_id}/workspace:
    post:
      operationId: exchangeWorkspace
      tags: [files]
      summary: List, read or change the working folder, as `berth pull` and `berth push` do
      description: Both bodies are streams of the records that docs/link.md describes.
      x-takes: [User]
      parameters:
        - name: from_disk
          in: query
          description: Read a copy of the disk, which works in any state and wakes nothing.
          schema: {type: boolean}
      requestBody: {content: {application/octet-stream: *binary}}
      responses: *bytes
      x-errors: [403, 409, 412, 429]

components:
  parameters:
    Path: {name: path, in: query, required: true, schema: {$ref: "#/components/schemas/Path"}}
    User: {name: user, in: query, description: root by default., schema: {type: string, maxLength: 256}}

  schemas:
    Path:
      description: A relative path starts at the user's home.
      type: string
      minLength: 1
      maxLength: 4096
      examples: [/tmp/example]
    FilePath:
      type: object
      required: [path]
      properties: &path_and_user
        path: &path {$ref: "#/components/schemas/Path"}
        user: &user {$ref: "#/components/schemas/User"}
    FileList:
      type: object
      required: [path]
      properties:
        <<: *path_and_user
        depth: {type: [integer, "null"], format: int64, minimum: 0, default: 1, description: 0 means 1.}
    FileRead:
      type: object
      required: [path, length]
      properties:
        <<: *path_and_user
        length: {type: integer, minimum: 0, maximum: 16777216}
        offset: {type: [integer, "null"], minimum: 0, maximum: 4611686018427387903}
    FileWrite:
      description: At most 16 MiB, decoded.
      type: object
      required: [path, data_base64]
      properties:
        <<: *path_and_user
        data_base64: &data {$ref: "#/components/schemas/Base64"}
        append: &flag {type: [boolean, "null"], default: false}
        parents: *flag
    FileWriteBatch:
      description: At most 3 MiB, decoded, with the paths.
      type: object
      required: [entries]
      properties:
        entries:
          type: array
          minItems: 1
          maxItems: 256
          items:
            type: object
            required: [path, data_base64]
            properties: {path: *path, data_base64: *data, append: *flag}
        parents: *flag
        user: *user
    FileMkdir:
      type: object
      required: [path]
      properties: {<<: *path_and_user, parents: {type: [boolean, "null"], default: true}}
    FileRemove:
      type: object
      required: [path]
      properties: {<<: *path_and_user, recursive: *flag}
    FileRename:
      type: object
      required: [old_path, new_path]
      properties: {old_path: *path, new_path: *path, user: *user}
    Written:
      type: object
      minProperties: 1
      properties: {bytes_written: {type: integer}, files_written: {type: integer}}
    FileStat:
      type: object
      x-all-required: true
      properties: {entry: &entry {$ref: "#/components/schemas/FileEntry"}}
    FileListing:
      type: object
      x-all-required: true
      properties:
        entries: {type: array, maxItems: 10000, items: *entry}
        truncated: {type: boolean}
    FileEntry:
      type: object
      x-all-required: true
      properties:
        path: {type: string}
        name: {type: string}
        file_type: {$ref: "#/components/schemas/FileType"}
        size_bytes: {type: integer}
        mode: {type: integer}
        modified_at: {$ref: "#/components/schemas/OptionalTime"}
        owner_uid: {type: integer}
        owner_gid: {type: integer}
        symlink_target: {type: [string, "null"]}
        link_count: {type: integer}
    FileType: {enum: [file, directory, symlink, other]}
