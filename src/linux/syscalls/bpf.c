/* bpf. The kernel reads all of the attributes, as those that a command does not use must be zero. */
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "linux/syscalls/rows.h"

/* What the size of a buffer's element is, where it is no constant. */
enum { MAP_KEY = -1, MAP_VALUE = -2, STRING_BYTES = -3 };
enum { JUST_ONE = UINT8_MAX };

/* A pointer among a command's attributes. */
struct buffer {
    enum bpf_cmd command;
    const char *name;
    enum syscall_access access;
    uint8_t pointer_offset, count_offset;
    int16_t element_size;
};

// clang-format off
#define AT(field) offsetof(union bpf_attr, field)
#define IN(command, field, count, size) {command, "attr->" #field, ACCESS_READ, AT(field), count, size}
#define OUT(command, field, count, size) {command, "attr->" #field, ACCESS_WRITE, AT(field), count, size}

static const struct buffer buffers[] = {
    IN(BPF_MAP_LOOKUP_ELEM, key, JUST_ONE, MAP_KEY),
    OUT(BPF_MAP_LOOKUP_ELEM, value, JUST_ONE, MAP_VALUE),
    IN(BPF_MAP_LOOKUP_AND_DELETE_ELEM, key, JUST_ONE, MAP_KEY),
    OUT(BPF_MAP_LOOKUP_AND_DELETE_ELEM, value, JUST_ONE, MAP_VALUE),
    IN(BPF_MAP_UPDATE_ELEM, key, JUST_ONE, MAP_KEY),
    IN(BPF_MAP_UPDATE_ELEM, value, JUST_ONE, MAP_VALUE),
    IN(BPF_MAP_DELETE_ELEM, key, JUST_ONE, MAP_KEY),
    IN(BPF_MAP_GET_NEXT_KEY, key, JUST_ONE, MAP_KEY),
    OUT(BPF_MAP_GET_NEXT_KEY, next_key, JUST_ONE, MAP_KEY),
    OUT(BPF_MAP_LOOKUP_BATCH, batch.keys, AT(batch.count), MAP_KEY),
    OUT(BPF_MAP_LOOKUP_BATCH, batch.values, AT(batch.count), MAP_VALUE),
    OUT(BPF_MAP_LOOKUP_BATCH, batch.out_batch, JUST_ONE, sizeof(uint32_t)),
    OUT(BPF_MAP_LOOKUP_AND_DELETE_BATCH, batch.keys, AT(batch.count), MAP_KEY),
    OUT(BPF_MAP_LOOKUP_AND_DELETE_BATCH, batch.values, AT(batch.count), MAP_VALUE),
    OUT(BPF_MAP_LOOKUP_AND_DELETE_BATCH, batch.out_batch, JUST_ONE, sizeof(uint32_t)),
    IN(BPF_MAP_UPDATE_BATCH, batch.keys, AT(batch.count), MAP_KEY),
    IN(BPF_MAP_UPDATE_BATCH, batch.values, AT(batch.count), MAP_VALUE),
    IN(BPF_MAP_DELETE_BATCH, batch.keys, AT(batch.count), MAP_KEY),
    IN(BPF_PROG_LOAD, insns, AT(insn_cnt), sizeof(struct bpf_insn)),
    IN(BPF_PROG_LOAD, license, JUST_ONE, STRING_BYTES),
    OUT(BPF_PROG_LOAD, log_buf, AT(log_size), 1),
    IN(BPF_OBJ_PIN, pathname, JUST_ONE, STRING_BYTES),
    IN(BPF_OBJ_GET, pathname, JUST_ONE, STRING_BYTES),
    IN(BPF_PROG_TEST_RUN, test.data_in, AT(test.data_size_in), 1),
    OUT(BPF_PROG_TEST_RUN, test.data_out, AT(test.data_size_out), 1),
    IN(BPF_PROG_TEST_RUN, test.ctx_in, AT(test.ctx_size_in), 1),
    OUT(BPF_PROG_TEST_RUN, test.ctx_out, AT(test.ctx_size_out), 1),
    OUT(BPF_OBJ_GET_INFO_BY_FD, info.info, AT(info.info_len), 1),
    OUT(BPF_PROG_QUERY, query.prog_ids, AT(query.prog_cnt), sizeof(uint32_t)),
    IN(BPF_RAW_TRACEPOINT_OPEN, raw_tracepoint.name, JUST_ONE, STRING_BYTES),
    IN(BPF_BTF_LOAD, btf, AT(btf_size), 1),
    OUT(BPF_BTF_LOAD, btf_log_buf, AT(btf_log_size), 1),
    OUT(BPF_TASK_FD_QUERY, task_fd_query.buf, AT(task_fd_query.buf_len), 1),
};
// clang-format on

/* 0 if the descriptor is no map's. */
static size_t map_element_size(uint32_t fd, int which)
{
    struct bpf_map_info map = {0};
    union bpf_attr query = {.info = {.bpf_fd = fd, .info_len = sizeof map, .info = (uintptr_t)&map}};
    if (syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &query, sizeof query.info) != 0)
        return 0;
    if (which == MAP_KEY)
        return map.key_size;
    bool per_cpu = map.type == BPF_MAP_TYPE_PERCPU_HASH || map.type == BPF_MAP_TYPE_PERCPU_ARRAY ||
                   map.type == BPF_MAP_TYPE_LRU_PERCPU_HASH || map.type == BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE;
    return per_cpu ? align_up(map.value_size, sizeof(uint64_t)) * get_nprocs_conf() : map.value_size;
}

static void walk_buffer(struct walk *walk, const struct buffer *buffer, const union bpf_attr *attributes)
{
    enum { LONGEST_STRING = 4096 };
    const char *bytes = (const char *)attributes;
    guest_addr start = *(const uint64_t *)(bytes + buffer->pointer_offset);
    if (!start)
        return;
    if (buffer->element_size == STRING_BYTES) {
        walk_string(walk, buffer->name, start, LONGEST_STRING);
        return;
    }
    bool is_single = buffer->count_offset == JUST_ONE;
    size_t size = buffer->element_size >= 0
                      ? (size_t)buffer->element_size
                      : map_element_size(is_single ? attributes->map_fd : attributes->batch.map_fd,
                                         buffer->element_size);
    size_t length = size * (is_single ? 1 : *(const uint32_t *)(bytes + buffer->count_offset));
    walk_access(walk, buffer->name, buffer->access, start, length);
    /* A rejected program still gets its log, and the last batch ends in ENOENT. */
    if (buffer->access == ACCESS_WRITE && (succeeded(walk) || !is_single))
        walk_wrote(walk, start, length);
}

void walk_bpf(struct walk *walk)
{
    union bpf_attr attributes;
    memset(&attributes, 0, sizeof attributes);
    if (!guest_read(&attributes, walk->args[1], MIN(int_count(walk->args[2]), sizeof attributes)))
        return;
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        if (buffers[i].command == (uint32_t)walk->args[0])
            walk_buffer(walk, &buffers[i], &attributes);
}
