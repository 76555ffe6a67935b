/* Socket addresses, messages and options. */
#include <limits.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netpacket/packet.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "linux/syscalls/rows.h"

struct address_field {
    sa_family_t family;
    uint8_t offset, size;
    const char *name;
};

// clang-format off
#define FIELD(family, type, field) {family, offsetof(struct type, field), FIELD_BYTES(struct type, field), #field}
// clang-format on

/* Of any other family's address, the fields cannot be told from the padding. */
static const struct address_field address_fields[] = {
    FIELD(AF_INET, sockaddr_in, sin_port),       FIELD(AF_INET, sockaddr_in, sin_addr),
    FIELD(AF_INET6, sockaddr_in6, sin6_port),    FIELD(AF_INET6, sockaddr_in6, sin6_flowinfo),
    FIELD(AF_INET6, sockaddr_in6, sin6_addr),    FIELD(AF_INET6, sockaddr_in6, sin6_scope_id),
    FIELD(AF_NETLINK, sockaddr_nl, nl_pid),      FIELD(AF_NETLINK, sockaddr_nl, nl_groups),
    FIELD(AF_PACKET, sockaddr_ll, sll_protocol), FIELD(AF_PACKET, sockaddr_ll, sll_ifindex),
};

/* `name` stands for every field, unless it is NULL. */
static void walk_address_fields(struct walk *walk, const char *name, guest_addr start, size_t length)
{
    if (walk->after || length < sizeof(sa_family_t) || length > sizeof(struct sockaddr_storage))
        return;
    sa_family_t family;
    if (!walk_fetch(walk, name ? name : "sa_family", &family, start, sizeof family))
        return;
    walk_reads(walk, name ? name : "sa_family", start, sizeof family);

    guest_addr data = start + sizeof family;
    size_t data_length = length - sizeof family;
    if (family == AF_UNIX) {
        /* An abstract name starts with NUL and has no terminator. */
        if (peek(data, 1))
            walk_string(walk, name ? name : "sun_path", data, data_length);
        else
            walk_reads(walk, name ? name : "sun_path", data, data_length);
        return;
    }
    bool known = family == AF_UNSPEC;
    for (const struct address_field *field = address_fields;
         field < address_fields + COUNT_OF(address_fields); field++)
        if (field->family == family && field->offset + field->size <= length) {
            walk_reads(walk, name ? name : field->name, start + field->offset, field->size);
            known = true;
        }
    if (!known)
        walk_access(walk, name ? name : "sa_data", ACCESS_OPAQUE, data, data_length);
}

void walk_socket_address(struct walk *walk, const char *name, guest_addr start, size_t length)
{
    walk->parameter.parent = name;
    walk_address_fields(walk, NULL, start, length);
    walk->parameter.parent = NULL;
}

void walk_recvfrom(struct walk *walk)
{
    /* With MSG_TRUNC, a stream discards what it receives and a datagram socket needs no buffer. */
    if ((walk->args[3] & MSG_TRUNC) && !walk->args[1])
        return;
    walk->parameter.call = "socketcall.recvfrom";
    walk_returns(walk, "buf", walk->args[1], walk->args[2], result_count(walk));
}

/* Fetches a message's header, and visits the fields that count. */
static bool walk_header(struct walk *walk, const char *name, guest_addr start, struct msghdr *header)
{
    walk->parameter.parent = NULL;
    if (!walk_fetch(walk, name, header, start, sizeof *header))
        return false;
#define VISIT(field) walk_reads(walk, name, start + offsetof(struct msghdr, field), sizeof header->field)
    VISIT(msg_name);
    if (header->msg_name)
        VISIT(msg_namelen);
    VISIT(msg_iovlen);
    if (header->msg_iovlen)
        walk_reads(walk, name, start + offsetof(struct msghdr, msg_iov), sizeof(guest_addr));
    VISIT(msg_controllen);
    if (header->msg_controllen)
        VISIT(msg_control);
#undef VISIT
    return true;
}

static void walk_sent_control(struct walk *walk, guest_addr start, size_t length)
{
    for (size_t offset = 0; offset < length && length - offset >= sizeof(struct cmsghdr);) {
        size_t size = PEEK_FIELD(struct cmsghdr, start + offset, cmsg_len);
        bool valid = size >= sizeof(struct cmsghdr) && size <= length - offset;
        walk_reads(walk, "msg_control", start + offset, valid ? size : sizeof(struct cmsghdr));
        if (!valid)
            return;
        offset += CMSG_ALIGN(size);
    }
}

/* The walk's parent is the message. */
static void walk_sent_parts(struct walk *walk, const struct msghdr *header)
{
    if (header->msg_name)
        walk_address_fields(walk, "msg_name", (guest_addr)header->msg_name,
                            MIN(header->msg_namelen, sizeof(struct sockaddr_storage)));
    walk_vector(walk, "msg_iov", ACCESS_READ, (guest_addr)header->msg_iov, header->msg_iovlen, 0);
    walk_sent_control(walk, (guest_addr)header->msg_control, header->msg_controllen);
}

static void walk_received_parts(struct walk *walk, guest_addr start, const struct msghdr *header,
                                size_t received)
{
    /* The kernel replaces each by the length of the whole address, which may be more. */
    static PER_THREAD uint8_t name_room[IOV_MAX];
    uint8_t *room = &name_room[walk->parameter.parent_index];
    if (!walk->after)
        *room = MIN(header->msg_namelen, sizeof(struct sockaddr_storage));
    if (header->msg_name)
        walk_returns(walk, "msg_name", (guest_addr)header->msg_name, *room, header->msg_namelen);
    walk_vector(walk, "msg_iov", ACCESS_WRITE, (guest_addr)header->msg_iov, header->msg_iovlen, received);
    if (header->msg_control)
        walk_fills(walk, "msg_control", (guest_addr)header->msg_control, header->msg_controllen);
    walk_fills(walk, "msg_flags", start + offsetof(struct msghdr, msg_flags), sizeof header->msg_flags);
}

void walk_sendmsg(struct walk *walk)
{
    struct msghdr header;
    if (walk->after || !walk_header(walk, "msg", walk->args[1], &header))
        return;
    walk->parameter.parent = "msg";
    walk_sent_parts(walk, &header);
}

void walk_recvmsg(struct walk *walk)
{
    struct msghdr header;
    if (!walk_header(walk, "msg", walk->args[1], &header))
        return;
    walk->parameter.parent = "msg";
    walk_received_parts(walk, walk->args[1], &header, result_count(walk));
}

static void walk_messages(struct walk *walk, bool sending)
{
    size_t count = walk->after ? result_count(walk) : (uint32_t)walk->args[2];
    walk->parameter.call = sending ? "sendmsg" : "recvmsg";
    for (size_t i = 0; i < MIN(count, IOV_MAX); i++) {
        guest_addr start = walk->args[1] + i * sizeof(struct mmsghdr);
        struct msghdr header;
        if (!walk_header(walk, "mmsg", start, &header))
            return;
        walk->parameter.parent_index = i;
        walk->parameter.parent = "mmsg[#]";
        walk_fills(walk, "msg_len", start + offsetof(struct mmsghdr, msg_len), sizeof(unsigned));
        walk->parameter.parent = "mmsg[#].msg_hdr";
        if (!sending)
            walk_received_parts(walk, start, &header, PEEK_FIELD(struct mmsghdr, start, msg_len));
        else if (!walk->after)
            walk_sent_parts(walk, &header);
    }
}

void walk_sendmmsg(struct walk *walk)
{
    walk_messages(walk, true);
}

void walk_recvmmsg(struct walk *walk)
{
    walk_messages(walk, false);
}

void walk_filter_program(struct walk *walk, const char *name, guest_addr program)
{
    struct sock_fprog filter;
    if (!walk_fetch(walk, name, &filter, program, sizeof filter))
        return;
    walk_reads(walk, name, program, sizeof filter.len);
    walk_reads(walk, name, program + offsetof(struct sock_fprog, filter), sizeof(guest_addr));
    walk_reads(walk, name, (guest_addr)filter.filter, filter.len * sizeof(struct sock_filter));
}

static bool is_option(const struct walk *walk, int level, int option)
{
    return (int)walk->args[1] == level && (int)walk->args[2] == option;
}

/* An interface index, then a group's address and perhaps a source's. */
static bool is_group_request(const struct walk *walk)
{
    int level = walk->args[1], option = walk->args[2];
    return (level == SOL_IP || level == SOL_IPV6) && option >= MCAST_JOIN_GROUP &&
           option <= MCAST_LEAVE_SOURCE_GROUP;
}

void walk_setsockopt(struct walk *walk)
{
    guest_addr value = walk->args[3];
    size_t length = int_count(walk->args[4]);
    if (!value || walk->after)
        return;
    walk->parameter.call = "socketcall.setsockopt";
    if (is_option(walk, SOL_SOCKET, SO_ATTACH_FILTER) ||
        is_option(walk, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF)) {
        walk_filter_program(walk, "optval", value);
    } else if (is_option(walk, SOL_SOCKET, SO_BINDTODEVICE) || is_option(walk, SOL_TCP, TCP_CONGESTION)) {
        walk_string(walk, "optval", value, MIN(length, IFNAMSIZ - 1));
    } else if (is_group_request(walk)) {
        const size_t size = sizeof(struct sockaddr_storage);
        walk_reads(walk, "optval", value, MIN(length, sizeof(uint32_t)));
        size_t end = MIN(length, sizeof(struct group_source_req));
        for (size_t offset = offsetof(struct group_req, gr_group); offset + size <= end; offset += size) {
            walk_reads(walk, "optval", value + offset, sizeof(sa_family_t));
            walk_access(walk, "optval", ACCESS_OPAQUE, value + offset, size);
        }
    } else if (is_option(walk, SOL_PACKET, PACKET_ADD_MEMBERSHIP) ||
               is_option(walk, SOL_PACKET, PACKET_DROP_MEMBERSHIP)) {
        size_t used =
            offsetof(struct packet_mreq, mr_address) + PEEK_FIELD(struct packet_mreq, value, mr_alen);
        walk_reads(walk, "optval", value, MIN(length, used));
    } else if (is_option(walk, SOL_TCP, TCP_MD5SIG) || is_option(walk, SOL_IP, MCAST_MSFILTER) ||
               is_option(walk, SOL_IPV6, MCAST_MSFILTER)) {
        walk_access(walk, "optval", ACCESS_OPAQUE, value, length);
    } else {
        walk_reads(walk, "optval", value, length);
    }
}

void walk_getsockopt(struct walk *walk)
{
    size_t length = int_count(peek(walk->args[4], sizeof(socklen_t)));
    if (is_option(walk, SOL_SOCKET, SO_GET_FILTER))
        length *= sizeof(struct sock_filter);
    walk->parameter.call = "socketcall.getsockopt";
    if (walk->args[3])
        walk_returns(walk, "optval", walk->args[3], walk_note(walk, length), length);
}
