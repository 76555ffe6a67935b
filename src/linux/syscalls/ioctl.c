/* ioctl. A request's number usually holds the size and direction of its argument. The table has those whose
 * number does not, or misleads. */
#include <asm/ioctls.h>
#include <asm/termios.h>
#include <linux/blkpg.h>
#include <linux/ethtool.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/hdreg.h>
#include <linux/if.h>
#include <linux/if_arp.h>
#include <linux/if_tun.h>
#include <linux/kd.h>
#include <linux/loop.h>
#include <linux/perf_event.h>
#include <linux/serial.h>
#include <linux/sockios.h>
#include <linux/vt.h>
#include <linux/wireless.h>
#include <scsi/sg.h>

#include "linux/syscalls/rows.h"

struct request {
    uint32_t code;
    struct argument argument;
    special_walk *special;
};

static void walk_interface_name(struct walk *walk)
{
    walk_string(walk, "ifr_name", walk->args[2], IFNAMSIZ - 1);
}

/* The kernel copies the whole request back. */
static void walk_interface_query(struct walk *walk)
{
    walk_interface_name(walk);
    walk_fills(walk, "ifreq", walk->args[2], sizeof(struct ifreq));
}

static void walk_interface_by_index(struct walk *walk)
{
    WALK_FIELD(walk, "", struct ifreq, walk->args[2], ifr_ifindex);
    walk_fills(walk, "ifreq", walk->args[2], sizeof(struct ifreq));
}

static void walk_interface_flags(struct walk *walk)
{
    walk_interface_name(walk);
    WALK_FIELD(walk, "", struct ifreq, walk->args[2], ifr_flags);
}

static void walk_interface_number(struct walk *walk)
{
    walk_interface_name(walk);
    WALK_FIELD(walk, "", struct ifreq, walk->args[2], ifr_mtu);
}

static void walk_interface_address(struct walk *walk)
{
    walk_interface_name(walk);
    WALK_FIELD(walk, "", struct ifreq, walk->args[2], ifr_addr.sa_family);
}

static void walk_tunnel_setup(struct walk *walk)
{
    walk_interface_flags(walk);
    walk_fills(walk, "ifreq", walk->args[2], IFNAMSIZ);
}

static void walk_wireless_query(struct walk *walk)
{
    walk_interface_name(walk);
    walk_fills(walk, "iwreq", walk->args[2], sizeof(struct iwreq));
}

static void walk_interface_list(struct walk *walk)
{
    struct ifconf list;
    if (!walk_fetch(walk, "SIOCGIFCONF", &list, walk->args[2], sizeof list))
        return;
    WALK_FIELD(walk, "", struct ifconf, walk->args[2], ifc_buf);
    if (list.ifc_buf) {
        WALK_FIELD(walk, "", struct ifconf, walk->args[2], ifc_len);
        walk_fills(walk, "ifc_buf", (guest_addr)list.ifc_buf, int_count(list.ifc_len));
    }
    walk_fills(walk, "ifc_len", walk->args[2], sizeof list.ifc_len);
}

/* A reply to an ethtool query: a fixed part, then as many elements as one of its words says. */
static const struct {
    uint32_t command;
    uint16_t size, count_offset, element_size;
} ethtool_replies[] = {
    {ETHTOOL_GSET, sizeof(struct ethtool_cmd), 0, 0},
    {ETHTOOL_GDRVINFO, sizeof(struct ethtool_drvinfo), 0, 0},
    {ETHTOOL_GWOL, sizeof(struct ethtool_wolinfo), 0, 0},
    {ETHTOOL_GCOALESCE, sizeof(struct ethtool_coalesce), 0, 0},
    {ETHTOOL_GRINGPARAM, sizeof(struct ethtool_ringparam), 0, 0},
    {ETHTOOL_GPAUSEPARAM, sizeof(struct ethtool_pauseparam), 0, 0},
    {ETHTOOL_GCHANNELS, sizeof(struct ethtool_channels), 0, 0},
    {ETHTOOL_GET_TS_INFO, sizeof(struct ethtool_ts_info), 0, 0},
    {ETHTOOL_GLINKSETTINGS, sizeof(struct ethtool_link_settings), 0, 0},
    {ETHTOOL_GSSET_INFO, sizeof(struct ethtool_sset_info), 0, 0},
    {ETHTOOL_GPERMADDR, sizeof(struct ethtool_perm_addr), offsetof(struct ethtool_perm_addr, size), 1},
    {ETHTOOL_GREGS, sizeof(struct ethtool_regs), offsetof(struct ethtool_regs, len), 1},
    {ETHTOOL_GSTATS, sizeof(struct ethtool_stats), offsetof(struct ethtool_stats, n_stats), sizeof(uint64_t)},
    {ETHTOOL_GSTRINGS, sizeof(struct ethtool_gstrings), offsetof(struct ethtool_gstrings, len),
     ETH_GSTRING_LEN},
    {ETHTOOL_GFEATURES, sizeof(struct ethtool_gfeatures), offsetof(struct ethtool_gfeatures, size),
     sizeof(struct ethtool_get_features_block)},
};

static size_t ethtool_reply_bytes(guest_addr data)
{
    uint32_t command = peek(data, sizeof command);
    size_t tail = 0;
    if (command == ETHTOOL_GLINKSETTINGS)
        tail = 3 * MAX((int8_t)PEEK_FIELD(struct ethtool_link_settings, data, link_mode_masks_nwords), 0);
    if (command == ETHTOOL_GSSET_INFO)
        tail = __builtin_popcountll(PEEK_FIELD(struct ethtool_sset_info, data, sset_mask));
    for (size_t i = 0; i < COUNT_OF(ethtool_replies); i++)
        if (ethtool_replies[i].command == command)
            return ethtool_replies[i].size + tail * sizeof(uint32_t) +
                   peek(data + ethtool_replies[i].count_offset, sizeof(uint32_t)) *
                       ethtool_replies[i].element_size;
    return sizeof(struct ethtool_value);
}

static void walk_ethtool(struct walk *walk)
{
    guest_addr data = PEEK_FIELD(struct ifreq, walk->args[2], ifr_data);
    walk_interface_name(walk);
    walk_reads(walk, "SIOCETHTOOL", data, sizeof(uint32_t));
    if (succeeded(walk))
        walk_wrote(walk, data, ethtool_reply_bytes(data));
}

static void walk_extents(struct walk *walk)
{
    guest_addr map = walk->args[2];
    walk_reads(walk, "FS_IOC_FIEMAP", map, offsetof(struct fiemap, fm_mapped_extents));
    WALK_FIELD(walk, "", struct fiemap, map, fm_extent_count);
    walk_returns(walk, "FS_IOC_FIEMAP", map,
                 sizeof(struct fiemap) +
                     PEEK_FIELD(struct fiemap, map, fm_extent_count) * sizeof(struct fiemap_extent),
                 sizeof(struct fiemap) +
                     PEEK_FIELD(struct fiemap, map, fm_mapped_extents) * sizeof(struct fiemap_extent));
}

static void walk_scsi_command(struct walk *walk)
{
    sg_io_hdr_t header;
    if (!walk_fetch(walk, "SG_IO", &header, walk->args[2], sizeof header) || header.interface_id != 'S')
        return;
    guest_addr data = (guest_addr)header.dxferp;
    bool is_input =
        header.dxfer_direction == SG_DXFER_FROM_DEV || header.dxfer_direction == SG_DXFER_TO_FROM_DEV;
    walk_fills(walk, "SG_IO", walk->args[2], sizeof header);
    walk_reads(walk, "SG_IO, cmdp", (guest_addr)header.cmdp, header.cmd_len);
    if (header.sbp)
        walk_returns(walk, "SG_IO, sbp", (guest_addr)header.sbp, header.mx_sb_len, header.sb_len_wr);
    if (header.iovec_count)
        walk_vector(walk, "SG_IO, dxferp", is_input ? ACCESS_WRITE : ACCESS_READ, data, header.iovec_count,
                    succeeded(walk) ? header.dxfer_len : 0);
    else if (is_input && data)
        walk_fills(walk, "SG_IO, dxferp", data, header.dxfer_len);
    else if (header.dxfer_direction == SG_DXFER_TO_DEV && data)
        walk_reads(walk, "SG_IO, dxferp", data, header.dxfer_len);
}

/* The fields of struct termio, without its padding. */
typedef uint8_t termio_fields[offsetof(struct termio, c_cc) + NCC];

// clang-format off
#define VALUE(code) {code, INT(arg), NULL}
#define NAMED(code, name, type) {code, POINTER(name, USE_READ, false, 0, sizeof(type)), NULL}
#define IN(code, type) NAMED(code, #code, type)
#define OUT(code, type) {code, POINTER(#code, USE_FILL, false, 0, sizeof(type)), NULL}
#define PARTLY_IN(code, type) {code, POINTER(#code, USE_OPAQUE, false, 0, sizeof(type)), NULL}
#define WALKED(code, walk) {code, LONG(arg), walk}

/* The most frequent come first. */
static const struct request requests[] = {
    /* Terminals. */
    OUT(TCGETS, struct termios), OUT(TIOCGWINSZ, struct winsize), OUT(FIONREAD, int), IN(FIONBIO, int),
    NAMED(TCSETS, "TCSET{S,SW,SF}", struct termios),
    NAMED(TCSETSW, "TCSET{S,SW,SF}", struct termios),
    NAMED(TCSETSF, "TCSET{S,SW,SF}", struct termios),
    OUT(TCGETA, struct termio),
    NAMED(TCSETA, "TCSET{A,AW,AF}", termio_fields),
    NAMED(TCSETAW, "TCSET{A,AW,AF}", termio_fields),
    NAMED(TCSETAF, "TCSET{A,AW,AF}", termio_fields),
    IN(TIOCSWINSZ, struct winsize), OUT(TIOCGPGRP, int), IN(TIOCSPGRP, int), OUT(TIOCGSID, int),
    OUT(TIOCOUTQ, int), IN(TIOCSTI, char), IN(TIOCPKT, int), OUT(TIOCGETD, int), IN(TIOCSETD, int),
    OUT(TIOCMGET, int), IN(TIOCMSET, int), IN(TIOCMBIS, int), IN(TIOCMBIC, int),
    OUT(TIOCGSOFTCAR, int), IN(TIOCSSOFTCAR, int), OUT(TIOCSERGETLSR, int),
    OUT(TIOCGSERIAL, struct serial_struct), PARTLY_IN(TIOCSSERIAL, struct serial_struct),
    OUT(TIOCGRS485, struct serial_rs485), PARTLY_IN(TIOCSRS485, struct serial_rs485),
    OUT(TIOCGICOUNT, struct serial_icounter_struct),
    OUT(TIOCGLCKTRMIOS, struct termios), IN(TIOCSLCKTRMIOS, struct termios),
    VALUE(TCSBRK), VALUE(TCSBRKP), VALUE(TCXONC), VALUE(TCFLSH), VALUE(TIOCSIG), VALUE(TIOCMIWAIT),
    VALUE(TIOCGPTPEER),
    /* Consoles. */
    OUT(KDGKBTYPE, char), OUT(KDGETLED, char), OUT(KDGKBLED, char), OUT(KDGETMODE, int), OUT(KDGKBMODE, int),
    OUT(KDGKBMETA, int), VALUE(KDSETLED), VALUE(KDSKBLED), VALUE(KDSETMODE), VALUE(KDSKBMODE),
    OUT(KDGKBENT, struct kbentry), OUT(VT_OPENQRY, int), OUT(VT_GETMODE, struct vt_mode),
    PARTLY_IN(VT_SETMODE, struct vt_mode), OUT(VT_GETSTATE, struct vt_stat), VALUE(VT_ACTIVATE),
    VALUE(VT_WAITACTIVE),
    /* Files. The flag and version requests claim a long and use an int. */
    IN(FIOASYNC, int), OUT(FIOQSIZE, int64_t), IN(FIBMAP, int), OUT(FIGETBSZ, int), VALUE(FICLONE),
    OUT(FS_IOC_GETFLAGS, int), IN(FS_IOC_SETFLAGS, int), OUT(FS_IOC_GETVERSION, int), IN(FS_IOC_SETVERSION, int),
    {FS_IOC_SETFSLABEL, STRING(FS_IOC_SETFSLABEL), NULL}, WALKED(FS_IOC_FIEMAP, walk_extents),
    /* Block devices. */
    OUT(BLKROGET, int), IN(BLKROSET, int), OUT(BLKGETSIZE, long), OUT(BLKRAGET, long), OUT(BLKFRAGET, long),
    OUT(BLKSECTGET, short), OUT(BLKSSZGET, int), OUT(BLKBSZGET, int), IN(BLKBSZSET, int), OUT(BLKPBSZGET, int),
    OUT(BLKIOMIN, int), OUT(BLKIOOPT, int), OUT(BLKALIGNOFF, int), OUT(BLKDISCARDZEROES, int),
    OUT(BLKROTATIONAL, short), IN(BLKDISCARD, uint64_t[2]), IN(BLKSECDISCARD, uint64_t[2]),
    IN(BLKZEROOUT, uint64_t[2]), PARTLY_IN(BLKPG, struct blkpg_ioctl_arg),
    OUT(HDIO_GETGEO, struct hd_geometry), OUT(HDIO_GET_IDENTITY, uint16_t[256]),
    VALUE(LOOP_SET_FD), OUT(LOOP_GET_STATUS, struct loop_info), OUT(LOOP_GET_STATUS64, struct loop_info64),
    PARTLY_IN(LOOP_SET_STATUS64, struct loop_info64), PARTLY_IN(LOOP_CONFIGURE, struct loop_config),
    OUT(SG_GET_VERSION_NUM, int), OUT(SG_GET_RESERVED_SIZE, int), OUT(SG_GET_SCSI_ID, struct sg_scsi_id),
    WALKED(SG_IO, walk_scsi_command),
    /* Sockets and interfaces. */
    OUT(SIOCATMARK, int), OUT(SIOCOUTQNSD, int), OUT(FIOGETOWN, int), IN(FIOSETOWN, int), OUT(SIOCGPGRP, int),
    IN(SIOCSPGRP, int), OUT(SIOCGSTAMP_OLD, uint64_t[2]), OUT(SIOCGSTAMPNS_OLD, uint64_t[2]),
    OUT(SIOCGARP, struct arpreq), WALKED(SIOCGIFCONF, walk_interface_list),
    WALKED(SIOCGIFNAME, walk_interface_by_index), WALKED(SIOCETHTOOL, walk_ethtool),
    WALKED(SIOCGIFINDEX, walk_interface_query), WALKED(SIOCGIFFLAGS, walk_interface_query),
    WALKED(SIOCGIFADDR, walk_interface_query), WALKED(SIOCGIFDSTADDR, walk_interface_query),
    WALKED(SIOCGIFBRDADDR, walk_interface_query), WALKED(SIOCGIFNETMASK, walk_interface_query),
    WALKED(SIOCGIFMETRIC, walk_interface_query), WALKED(SIOCGIFMTU, walk_interface_query),
    WALKED(SIOCGIFHWADDR, walk_interface_query), WALKED(SIOCGIFTXQLEN, walk_interface_query),
    WALKED(SIOCGIFMAP, walk_interface_query), WALKED(SIOCGMIIPHY, walk_interface_query),
    WALKED(SIOCGMIIREG, walk_interface_query), WALKED(SIOCSIFFLAGS, walk_interface_flags),
    WALKED(SIOCSIFMTU, walk_interface_number), WALKED(SIOCSIFMETRIC, walk_interface_number),
    WALKED(SIOCSIFTXQLEN, walk_interface_number), WALKED(SIOCSIFADDR, walk_interface_address),
    WALKED(SIOCSIFDSTADDR, walk_interface_address), WALKED(SIOCSIFBRDADDR, walk_interface_address),
    WALKED(SIOCSIFNETMASK, walk_interface_address), WALKED(SIOCSIFHWADDR, walk_interface_address),
    WALKED(SIOCGIWNAME, walk_wireless_query), WALKED(SIOCGIWMODE, walk_wireless_query),
    WALKED(SIOCGIWFREQ, walk_wireless_query), WALKED(SIOCGIWRATE, walk_wireless_query),
    WALKED(TUNSETIFF, walk_tunnel_setup), OUT(TUNGETIFF, struct ifreq), VALUE(TUNSETPERSIST), VALUE(TUNSETOWNER),
    VALUE(TUNSETGROUP), VALUE(TUNSETOFFLOAD), VALUE(TUNSETLINK), VALUE(TUNSETNOCSUM),
    /* Performance counters. */
    {PERF_EVENT_IOC_SET_FILTER, STRING(PERF_EVENT_IOC_SET_FILTER), NULL}, VALUE(PERF_EVENT_IOC_SET_BPF),
    VALUE(PERF_EVENT_IOC_PAUSE_OUTPUT),
};
// clang-format on

static void walk_encoded(struct walk *walk, uint32_t code)
{
    /* Many drivers declare an int that they take by value. No pointer is this small. */
    enum { LOWEST_MAPPING = 1 << 16 };
    guest_addr start = walk->args[2];
    size_t size = _IOC_SIZE(code);
    if (_IOC_DIR(code) == _IOC_NONE || size == 0 || start < LOWEST_MAPPING)
        return;
    WALK_ARGUMENT(walk, 2, LONG(arg));
    /* Of a structure that goes both ways, the fields that go in are not known. */
    if (_IOC_DIR(code) & _IOC_READ)
        walk_fills(walk, "generic", start, size);
    else
        walk_reads(walk, "generic", start, size);
}

void walk_ioctl(struct walk *walk)
{
    uint32_t code = walk->args[1];
    for (const struct request *request = requests; request < requests + COUNT_OF(requests); request++)
        if (request->code == code) {
            walk_argument(walk, 2, request->argument);
            if (request->special)
                request->special(walk);
            return;
        }
    walk_encoded(walk, code);
}
