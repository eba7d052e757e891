/* Finds a cluster's nodes, by resolving the names in its settings again and again. */
#pragma once

/* A thread, whose argument is the control. It is not the liveness thread, since a slow resolver
 * must not make the other replicas give this one up. */
void *discovery_run(void *argument);
