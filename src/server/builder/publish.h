/* The last part of every job. */
#pragma once

#include "server/builder/job.h"

/* Adds a template with the images and settings of draft, under the job's name. The labels berth.*
 * and then the job's wishes set its start command and its size. The node tries the start command
 * first. ret may be NULL, and then so may the arena. */
int job_publish(const struct job *job, const struct template *draft, struct text_map labels,
                struct arena *arena, struct template *ret, struct error *err);
