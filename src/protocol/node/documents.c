#include "protocol/node/documents.h"

#include "protocol/codec/schema.h"

SCHEMA(sandbox_document,
       FIELDS(FIELD(project), OBJECT(machine, machine, REQUIRED), OBJECT(identity, guest_identity),
              OBJECT(rules, rule_list, OPTIONAL), OBJECT(secrets, sealed_secret_list, OPTIONAL),
              FIELD(rollback, OPTIONAL)),
       .format = 1);

SCHEMA(any_machine_document, FIELDS(OBJECT(machine, machine, REQUIRED)), .format = INT32_MAX);

SCHEMA(volume_document, FIELDS(FIELD(writers), FIELD(replayed)), .format = 1);
SCHEMA(node_identity, FIELDS(FIELD(node, LENIENT)), .format = 1);
SCHEMA(node_generation, FIELDS(FIELD(generation)), .format = 1);
SCHEMA(node_heartbeat, FIELDS(FIELD(beats)), .format = 1);
SCHEMA(secret_key_document, FIELDS(FIELD(key, REQUIRED)), .format = 1);
SCHEMA(stored_snapshot_note, FIELDS(FIELD(bucket, REQUIRED)), .format = 1);

SCHEMA(sandbox_stamps,
       FIELDS(OBJECT(saved_manifest, file_stamp, OPTIONAL, .key = "saved/manifest.json"),
              OBJECT(ended, file_stamp, OPTIONAL, .key = "ended.json"),
              OBJECT(disk, file_stamp, OPTIONAL)));

SCHEMA(stored_sandbox_note, FIELDS(FIELD(key), OBJECT(stamps, sandbox_stamps, REQUIRED)),
       .format = 1);

SCHEMA(bucket_mark, FIELDS(FIELD(format), FIELD(proof), POINTER(bucket, bucket_url, OPTIONAL)),
       .format = BUCKET_MARK_FORMAT);
SCHEMA(bucket_proof, FIELDS(FIELD(id, OPTIONAL), FIELD(migrating)));
SCHEMA(sealed_authority, FIELDS(FIELD(sealed, REQUIRED)), .format = 1);
