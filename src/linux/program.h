/* Finding out what executing a file means: following `#!` lines, and reading and checking the ELF headers of
 * the program and of its dynamic linker. */
#pragma once

#include <elf.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

enum { STATUS_CANNOT_EXECUTE = 126, STATUS_NOT_FOUND = 127 };
enum { MAX_SCRIPT_DEPTH = 5, SCRIPT_LINE_BYTES = 256 };

struct elf_file {
    int fd; /* -1 if there is none */
    Elf64_Ehdr header;
    Elf64_Phdr *segments;
};

struct program {
    const char *path; /* as it was named to exec */
    struct elf_file main, linker;
    bool changes_identity; /* it is set-user-ID or set-group-ID to someone else */
    /* For a script, the words that take the place of argv[0]. */
    const char *script_words[2 * MAX_SCRIPT_DEPTH + 2];
    size_t script_word_count;
    char script_lines[MAX_SCRIPT_DEPTH][SCRIPT_LINE_BYTES + 1];
    /* After a failure: why, and the status that a shell would give. */
    char problem[PATH_MAX + 128];
    int status;
};

/* False if vigil cannot run the file. With `as_shell`, text with no `#!` line is a script for /bin/sh. `path`
 * must outlive the program, which is to be closed in either case. */
bool program_open(struct program *program, const char *path, bool as_shell);
void program_close(struct program *program);

/* Looks a command up in PATH as a shell does. Returns a string that lasts, or NULL. */
const char *program_search(const char *command);
