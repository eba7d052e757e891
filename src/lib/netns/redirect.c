/* In nft's words:
 *
 *     table ip berth {
 *         chain guest {
 *             type nat hook prerouting priority dstnat
 *             meta l4proto tcp redirect to :1025
 *             meta l4proto udp redirect
 *         }
 *     }
 */
#include "lib/netns/redirect.h"

#include <netinet/in.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "lib/upstream/netlink.h"
#include "protocol/gateway/packets.h"

#define TABLE "berth"
#define CHAIN "guest"
#define PRIORITY_DSTNAT (-100)

struct expression {
    struct nlattr *element;
    struct nlattr *data;
};

static void add_bracket(struct netlink_batch *batch, uint16_t type)
{
    struct nfgenmsg header = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};

    netlink_add(batch, type, 0, bytes_of(&header, sizeof(header)));
}

static struct nlmsghdr *add_object(struct netlink_batch *batch, uint16_t type)
{
    struct nfgenmsg header = {.nfgen_family = NFPROTO_IPV4};

    return netlink_add(batch, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE,
                       bytes_of(&header, sizeof(header)));
}

static void put_number(struct nlmsghdr *request, uint16_t type, uint32_t number)
{
    mnl_attr_put_u32(request, type, htonl(number));
}

static void put_value(struct nlmsghdr *request, uint16_t type, struct bytes value)
{
    struct nlattr *nest = mnl_attr_nest_start(request, type);

    mnl_attr_put(request, NFTA_DATA_VALUE, value.len, value.ptr);
    mnl_attr_nest_end(request, nest);
}

static struct expression begin_expression(struct nlmsghdr *rule, const char *name)
{
    struct nlattr *element = mnl_attr_nest_start(rule, NFTA_LIST_ELEM);

    mnl_attr_put_strz(rule, NFTA_EXPR_NAME, name);
    return (struct expression){element, mnl_attr_nest_start(rule, NFTA_EXPR_DATA)};
}

static void end_expression(struct nlmsghdr *rule, struct expression expression)
{
    mnl_attr_nest_end(rule, expression.data);
    mnl_attr_nest_end(rule, expression.element);
}

static void match_protocol(struct nlmsghdr *rule, uint8_t protocol)
{
    struct expression expression = begin_expression(rule, "meta");
    put_number(rule, NFTA_META_KEY, NFT_META_L4PROTO);
    put_number(rule, NFTA_META_DREG, NFT_REG_1);
    end_expression(rule, expression);

    expression = begin_expression(rule, "cmp");
    put_number(rule, NFTA_CMP_SREG, NFT_REG_1);
    put_number(rule, NFTA_CMP_OP, NFT_CMP_EQ);
    put_value(rule, NFTA_CMP_DATA, bytes_of(&protocol, sizeof(protocol)));
    end_expression(rule, expression);
}

/* Port 0 keeps the packet's own. */
static void redirect_to(struct nlmsghdr *rule, uint16_t port)
{
    uint16_t on_wire = htons(port);

    if (port) {
        struct expression load = begin_expression(rule, "immediate");
        put_number(rule, NFTA_IMMEDIATE_DREG, NFT_REG_1);
        put_value(rule, NFTA_IMMEDIATE_DATA, bytes_of(&on_wire, sizeof(on_wire)));
        end_expression(rule, load);
    }

    struct expression redirect = begin_expression(rule, "redir");
    if (port)
        put_number(rule, NFTA_REDIR_REG_PROTO_MIN, NFT_REG_1);
    end_expression(rule, redirect);
}

static void add_rule(struct netlink_batch *batch, uint8_t protocol, uint16_t port)
{
    struct nlmsghdr *rule = add_object(batch, NFT_MSG_NEWRULE);

    mnl_attr_put_strz(rule, NFTA_RULE_TABLE, TABLE);
    mnl_attr_put_strz(rule, NFTA_RULE_CHAIN, CHAIN);
    struct nlattr *expressions = mnl_attr_nest_start(rule, NFTA_RULE_EXPRESSIONS);
    match_protocol(rule, protocol);
    redirect_to(rule, port);
    mnl_attr_nest_end(rule, expressions);
}

static void add_chain(struct netlink_batch *batch)
{
    struct nlmsghdr *chain = add_object(batch, NFT_MSG_NEWCHAIN);

    mnl_attr_put_strz(chain, NFTA_CHAIN_TABLE, TABLE);
    mnl_attr_put_strz(chain, NFTA_CHAIN_NAME, CHAIN);
    mnl_attr_put_strz(chain, NFTA_CHAIN_TYPE, "nat");
    struct nlattr *hook = mnl_attr_nest_start(chain, NFTA_CHAIN_HOOK);
    put_number(chain, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
    put_number(chain, NFTA_HOOK_PRIORITY, (uint32_t)PRIORITY_DSTNAT);
    mnl_attr_nest_end(chain, hook);
}

int redirect_install(int socket, struct error *err)
{
    struct netlink_batch batch = {0};

    add_bracket(&batch, NFNL_MSG_BATCH_BEGIN);
    mnl_attr_put_strz(add_object(&batch, NFT_MSG_NEWTABLE), NFTA_TABLE_NAME, TABLE);
    add_chain(&batch);
    add_rule(&batch, IPPROTO_TCP, GATEWAY_PORT);
    add_rule(&batch, IPPROTO_UDP, 0);
    add_bracket(&batch, NFNL_MSG_BATCH_END);

    int result = netlink_run(socket, &batch, NULL, 0);
    if (result < 0)
        return error_set(err, result,
                         "add the nftables redirect (the kernel needs nf_tables, nft_chain_nat and "
                         "nft_redir)");
    return 0;
}
