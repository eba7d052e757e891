# Projects and tokens. These routes take the operator's token, with which the header
# X-Berth-Project makes any call act in that project.
paths:
  /v1/projects:
    get:
      operationId: listProjects
      tags: [projects]
      summary: List projects, with their quotas and what they have
      x-page: Project
      x-errors: [403]
  /v1/projects/{name}:
    put:
      operationId: putProject
      tags: [projects]
      summary: Make a project, or replace its quotas
      x-takes: [ProjectName]
      x-optional-body: PutProject
      x-replies: {200: Ok}
      x-errors: [403]
    delete:
      operationId: deleteProject
      tags: [projects]
      summary: Delete an empty project, with its tokens and secrets
      x-takes: [ProjectName]
      x-replies: {200: Ok}
      x-errors: [403, 409]
  /v1/tokens:
    post:
      operationId: createToken
      tags: [projects]
      summary: Make a token for the project that the call acts in
      x-optional-body: CreateToken
      x-replies: {201: Token}
      x-errors: [403, 404]
    get:
      operationId: listTokens
      tags: [projects]
      summary: List the tokens of all projects
      x-page: Token
      x-errors: [403]
  /v1/tokens/{token_id}:
    delete:
      operationId: revokeToken
      tags: [projects]
      summary: Revoke a token
      x-replies: {200: Ok}
      x-errors: [403]

components:
  parameters:
    ProjectName:
      {name: name, in: path, required: true, schema: {type: string, pattern: '^[a-z0-9][a-z0-9_-]{0,62}$'}}
    token_id:
      name: token_id
      in: path
      required: true
      schema: {type: string, pattern: '^tok_[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$'}

  schemas:
    Amounts:
      type: [object, "null"]
      properties:
        sandboxes: &amount {type: [integer, "null"], minimum: 0, maximum: 2147483647}
        memory_mib: *amount
        snapshots: *amount
        volume_mib: *amount
        disk_mib: *amount
    PutProject: {type: object, properties: {quotas: &amounts {$ref: "#/components/schemas/Amounts"}}}
    Project:
      {type: object, x-all-required: true, properties: {name: {type: string}, quotas: *amounts, usage: *amounts}}
    CreateToken:
      type: object
      properties:
        name: {type: [string, "null"], minLength: 1, maxLength: 256}
        sandbox_id: {type: [string, "null"], description: The only sandbox that it may use.}
        read_only: {type: [boolean, "null"]}
        expires_in: {type: [string, "null"], examples: [30d]}
    Token:
      type: object
      required: [id, project, name, sandbox_id, read_only, created_at, expires_at]
      properties:
        id: {type: string}
        project: {type: string}
        name: {type: [string, "null"]}
        sandbox_id: {type: [string, "null"]}
        read_only: {type: boolean}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/OptionalTime"}
        token: {type: string, description: Only when it is made.}
