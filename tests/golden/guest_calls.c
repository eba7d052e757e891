#include "golden.h"
#include "protocol/gateway/packets.h"
#include "protocol/guest_calls/diff.h"
#include "protocol/guest_calls/port.h"
#include "protocol/guest_calls/process_record.h"
#include "protocol/policy/authority.h"
#include "protocol/policy/network_log.h"
#include "protocol/policy/network_policy.h"
#include "protocol/policy/sandbox_policy.h"

const struct golden guest_calls_goldens[] = {
    GOLDEN("guest_calls/call_target", call_target, SAME_MEANING),
    GOLDEN("guest_calls/process_ref", process_ref, SAME_MEANING),
    GOLDEN("guest_calls/process_list_request", process_list_request, SAME_MEANING),
    GOLDEN("guest_calls/process_start_request", process_start_request, SAME_MEANING),
    GOLDEN("guest_calls/process_read_request", process_read_request, SAME_MEANING),
    GOLDEN("guest_calls/process_signal_request", process_signal_request, SAME_MEANING),
    GOLDEN("guest_calls/process_resize_request", process_resize_request, SAME_MEANING),
    GOLDEN("guest_calls/process_info", process_info, SAME_BYTES),
    GOLDEN("guest_calls/process_page", process_page, SAME_BYTES),
    GOLDEN("guest_calls/process_event", process_event, SAME_BYTES),
    GOLDEN("guest_calls/stdin_receipt", stdin_receipt, SAME_BYTES),
    GOLDEN("guest_calls/stored_start", stored_start, SAME_BYTES),
    GOLDEN("guest_calls/stored_exit", stored_exit, SAME_BYTES),
    GOLDEN("guest_calls/file_arguments", file_arguments, SAME_MEANING),
    GOLDEN("guest_calls/file_notice", file_notice, SAME_BYTES),
    GOLDEN("guest_calls/file_entry_reply", file_entry_reply, SAME_BYTES),
    GOLDEN("guest_calls/file_listing", file_listing, SAME_BYTES),
    GOLDEN("guest_calls/file_totals", file_totals, SAME_BYTES),
    GOLDEN("guest_calls/file_event", file_event, SAME_BYTES),
    GOLDEN("guest_calls/watcher_ref", watcher_ref, SAME_BYTES),
    GOLDEN("guest_calls/port_connect_request", port_connect_request, SAME_BYTES),
    GOLDEN("guest_calls/diff_arguments", diff_arguments, SAME_MEMBERS),
    GOLDEN("guest_calls/helper_disks", helper_disks, SAME_MEMBERS),
    GOLDEN("guest_calls/diff_batch", diff_batch, SAME_BYTES),
    GOLDEN("guest_calls/network_log_request", network_log_request, SAME_MEMBERS),
    GOLDEN("guest_calls/network_log_page", network_log_page, SAME_BYTES),
    GOLDEN("guest_calls/network_entry", network_entry, SAME_BYTES),
    GOLDEN("guest_calls/network_log_header", network_log_header, SAME_BYTES),
    GOLDEN("guest_calls/sandbox_policy", sandbox_policy, SAME_MEMBERS),
    GOLDEN("guest_calls/operator_settings", operator_settings, SAME_BYTES),
    GOLDEN("guest_calls/rule_list", rule_list, SAME_BYTES),
    GOLDEN("guest_calls/network_policy", network_policy, SAME_BYTES),
    GOLDEN("guest_calls/sealed_secret_list", sealed_secret_list, SAME_BYTES),
    GOLDEN("guest_calls/secret_seal_request", secret_seal_request, SAME_MEMBERS),
    GOLDEN("guest_calls/secret_seal_reply", secret_seal_reply, SAME_BYTES),
    GOLDEN("guest_calls/secret_input", secret_input, SAME_BYTES),
    GOLDEN("guest_calls/secret_description", secret_description, SAME_MEMBERS),
    GOLDEN("guest_calls/gateway_packet", gateway_packet, SAME_MEANING),
    GOLDEN("guest_calls/authority", authority, SAME_BYTES),
    {0},
};
