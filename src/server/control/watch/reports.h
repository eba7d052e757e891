/* Brings the store in line with what a node reports of its sandboxes, and removes from the node
 * those that belong elsewhere. */
#pragma once

#include "server/control/nodes/node_links.h"

/* One connection to a node. It starts with only its link. */
struct report_source {
    struct node_link *link;
    /* A reserve is a copy of a sandbox that has moved away, which the node keeps until the new node
     * has fetched the sandbox. This has the last report of each, by id. */
    struct hash_map reserves;
};

#define auto_report_source __attribute__((cleanup(report_source_free)))

void report_source_free(struct report_source *source);

/* expected has the sandboxes that the store had on the node before the list was asked for. Those
 * that are missing from the list are lost. */
int reports_take_list(struct report_source *source, struct sandbox_report_list reports,
                      struct sandbox_revision_list expected, struct error *err);
int reports_take(struct report_source *source, const struct sandbox_report *report,
                 struct error *err);
/* Removes the reserves whose sandboxes have been fetched. */
int reports_check_reserves(struct report_source *source, struct error *err);
