#include "protocol/cli/docker.h"

#include "protocol/codec/schema.h"

SCHEMA(docker_login,
       FIELDS(FIELD(auth, LENIENT), FIELD(identity_token, LENIENT, .key = "identitytoken"),
              FIELD(username, LENIENT | OPTIONAL), FIELD(password, LENIENT | OPTIONAL)));

SCHEMA(docker_auth, FIELDS(FIELD(registry), OBJECT(login, docker_login, LENIENT)));

SCHEMA(docker_helper, FIELDS(FIELD(registry), FIELD(name, LENIENT | OPTIONAL)));

SCHEMA(docker_config, FIELDS(MAP(auths, docker_auth, LENIENT),
                             MAP(helpers, docker_helper, LENIENT, .key = "credHelpers"),
                             FIELD(default_helper, LENIENT, .key = "credsStore")));

SCHEMA(docker_helper_answer, FIELDS(FIELD(username, LENIENT, .key = "Username"),
                                    FIELD(secret, LENIENT, .key = "Secret")));

SCHEMA(docker_saved_image,
       FIELDS(FIELD(config, LENIENT, .key = "Config"), FIELD(tags, LENIENT, .key = "RepoTags"),
              FIELD(layers, LENIENT, .key = "Layers")));

WRAPPER_SCHEMA(docker_saved_images, FIELDS(LIST(images, docker_saved_image)));
