#include "tools/massif/monitor.h"

#include <stdlib.h>

#include "base/files.h"
#include "tools/massif/write.h"
#include "tools/xtree.h"

/* Brings the time up to date, and returns the path to write. The caller frees it. */
static char *prepare(struct words *words)
{
    profile_finish();
    return absolute_path(monitor_has_word(words) ? trim(words->rest) : "massif.vgdb.out");
}

static void write_one(struct words *words, enum snapshot_kind kind)
{
    char *path = prepare(words);
    struct snapshot snapshot = profile_snapshot(kind);
    words->has_failed = !write_snapshots(path, &snapshot, 1);
    free(snapshot.holdings.items);
    free(path);
}

static void write_plain(struct words *words)
{
    write_one(words, SNAPSHOT_EMPTY);
}

static void write_detailed(struct words *words)
{
    write_one(words, SNAPSHOT_DETAILED);
}

static void write_all(struct words *words)
{
    char *path = prepare(words);
    words->has_failed = !write_profile(path);
    free(path);
}

static void write_xtree(struct words *words)
{
    xtree_memory_command(note_sites_in_use, words);
}

const struct monitor_command massif_commands[] = {
    {"snapshot", "[FILE]", "write the heap's present size, by default to massif.vgdb.out", write_plain, NULL},
    {"detailed_snapshot", "[FILE]", "the same, with the stacks that hold it", write_detailed, NULL},
    {"all_snapshots", "[FILE]", "write the whole profile so far", write_all, NULL},
    {"xtmemory", "[FILE]", "write the heap by stack, in Callgrind's format", write_xtree, NULL},
    {0},
};
