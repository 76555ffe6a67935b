#include "linux/program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/layout.h"
#include "base/text.h"
#include "base/util.h"

static const struct {
    unsigned number;
    const char *name;
} machines[] = {
    {EM_386, "32-bit x86"}, {EM_X86_64, "x32"},         {EM_ARM, "32-bit ARM"},   {EM_AARCH64, "AArch64"},
    {EM_RISCV, "RISC-V"},   {EM_PPC, "PowerPC"},        {EM_PPC64, "PowerPC 64"}, {EM_S390, "IBM S/390"},
    {EM_MIPS, "MIPS"},      {EM_SPARC, "SPARC"},        {EM_SPARCV9, "SPARC V9"}, {EM_LOONGARCH, "LoongArch"},
    {EM_IA_64, "Itanium"},  {EM_68K, "Motorola 68000"}, {EM_BPF, "BPF"},          {EM_AVR, "AVR"},
};

/* Adds to the problem, which may already name the interpreter at fault. */
__attribute__((format(printf, 2, 3))) static bool refuse(struct program *program, const char *format, ...)
{
    size_t used = strlen(program->problem);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(program->problem + used, sizeof program->problem - used, format, arguments);
    va_end(arguments);
    return false;
}

static void blame_interpreter(struct program *program, const char *path)
{
    size_t length = strlen(path);
    bool has_return = length && path[length - 1] == '\r';
    (void)snprintf(program->problem, sizeof program->problem,
                   "bad interpreter %.*s%s: ", (int)length - has_return, path,
                   has_return ? "^M (the script has DOS line endings)" : "");
}

static bool open_executable(struct program *program, const char *path, struct elf_file *file,
                            struct stat *status)
{
    int error = stat(path, status) != 0 ? errno : 0;
    if (!error && !S_ISREG(status->st_mode))
        error = S_ISDIR(status->st_mode) ? EISDIR : EACCES;
    if (!error && faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) != 0)
        error = errno;
    if (!error && (file->fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        error = errno;
    if (error == ENOENT)
        program->status = STATUS_NOT_FOUND;
    return !error || refuse(program, "%s", strerror(error));
}

static bool check_machine(struct program *program, const Elf64_Ehdr *header)
{
    bool is_big_endian = header->e_ident[EI_DATA] == ELFDATA2MSB;
    unsigned machine = is_big_endian ? __builtin_bswap16(header->e_machine) : header->e_machine;
    if (machine == EM_X86_64 && header->e_ident[EI_CLASS] == ELFCLASS64 && !is_big_endian)
        return true;
    for (size_t i = 0; i < COUNT_OF(machines); i++)
        if (machines[i].number == machine)
            return refuse(program, "built for %s, but vigil runs x86-64 programs only", machines[i].name);
    return refuse(program, "built for ELF machine %u, but vigil runs x86-64 programs only", machine);
}

static bool check_segments(struct program *program, const struct elf_file *file, uint64_t file_bytes)
{
    size_t loadable = 0;
    for (size_t i = 0; i < file->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        loadable++;
        if (segment->p_filesz &&
            (segment->p_offset > file_bytes || segment->p_filesz > file_bytes - segment->p_offset))
            return refuse(program, "truncated: a segment lies past the end of the file");
        if (segment->p_filesz > segment->p_memsz ||
            (segment->p_filesz && (segment->p_vaddr - segment->p_offset) % PAGE_BYTES))
            return refuse(program, "damaged ELF file: segment %zu is malformed", i);
        if (segment->p_vaddr > ARENA_START || segment->p_memsz > ARENA_START - segment->p_vaddr)
            return refuse(program, "segment %zu lies above the %lu TiB that vigil gives a program", i,
                          ARENA_START >> 40);
    }
    return loadable || refuse(program, "damaged ELF file: it has nothing to load");
}

static bool read_elf(struct program *program, struct elf_file *file, uint64_t file_bytes)
{
    Elf64_Ehdr *header = &file->header;
    ssize_t got = pread(file->fd, header, sizeof *header, 0);
    if (got < SELFMAG || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return refuse(program, "cannot execute binary file: it is not in ELF format");
    if (got >= (ssize_t)offsetof(Elf64_Ehdr, e_version) && !check_machine(program, header))
        return false;
    if (got != sizeof *header)
        return refuse(program, "truncated: the ELF header is incomplete");
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return refuse(program, "not a program but %s",
                      header->e_type == ET_REL    ? "an object file"
                      : header->e_type == ET_CORE ? "a core dump"
                                                  : "an ELF file of unknown type");
    if (header->e_phentsize != sizeof(Elf64_Phdr) || !header->e_phnum)
        return refuse(program, "damaged ELF file: it has no valid program headers");
    size_t bytes = header->e_phnum * sizeof(Elf64_Phdr);
    file->segments = allocate(bytes);
    if (pread(file->fd, file->segments, bytes, (off_t)header->e_phoff) != (ssize_t)bytes)
        return refuse(program, "truncated: the program headers are incomplete");
    return check_segments(program, file, file_bytes);
}

static bool open_linker(struct program *program)
{
    for (size_t i = 0; i < program->main.header.e_phnum; i++) {
        const Elf64_Phdr *segment = &program->main.segments[i];
        if (segment->p_type != PT_INTERP)
            continue;
        char path[PATH_MAX];
        size_t bytes = segment->p_filesz;
        if (bytes < 2 || bytes > sizeof path ||
            pread(program->main.fd, path, bytes, (off_t)segment->p_offset) != (ssize_t)bytes ||
            path[bytes - 1])
            return refuse(program, "damaged ELF file: the name of its interpreter is malformed");
        blame_interpreter(program, path);
        struct stat status;
        return open_executable(program, path, &program->linker, &status) &&
               read_elf(program, &program->linker, status.st_size);
    }
    return true;
}

static void prepend_word(struct program *program, const char *word)
{
    memmove(program->script_words + 1, program->script_words, program->script_word_count++ * sizeof word);
    program->script_words[0] = word;
}

/* Splits the text after `#!` as the kernel does: the interpreter, and all the rest as one argument. */
static const char *take_script_line(struct program *program, char *line)
{
    const char blanks[] = " \t";
    char *end = line + strcspn(line, "\n");
    while (end > line && strchr(blanks, end[-1]))
        end--;
    *end = '\0';
    char *interpreter = line + strspn(line, blanks);
    char *rest = interpreter + strcspn(interpreter, blanks);
    if (*rest) {
        *rest++ = '\0';
        prepend_word(program, rest + strspn(rest, blanks));
    }
    return interpreter;
}

bool program_open(struct program *program, const char *path, bool as_shell)
{
    *program =
        (struct program){.path = path, .main.fd = -1, .linker.fd = -1, .status = STATUS_CANNOT_EXECUTE};
    for (size_t depth = 0; depth < MAX_SCRIPT_DEPTH; depth++) {
        struct stat status;
        if (!open_executable(program, path, &program->main, &status))
            return false;
        char *line = program->script_lines[depth];
        ssize_t got = pread(program->main.fd, line, SCRIPT_LINE_BYTES, 0);
        bool is_script = strncmp(line, "#!", 2) == 0;
        bool is_text = got >= 0 && line[0] != ELFMAG0 && !memchr(line, 0, got);
        if (!is_script && !(is_text && as_shell && depth == 0)) {
            program->changes_identity = ((status.st_mode & S_ISUID) && status.st_uid != geteuid()) ||
                                        ((status.st_mode & S_ISGID) && status.st_gid != getegid());
            return read_elf(program, &program->main, status.st_size) && open_linker(program);
        }
        close(program->main.fd);
        program->main.fd = -1;
        if (depth == 0)
            prepend_word(program, path);
        path = is_script ? take_script_line(program, line + 2) : "/bin/sh";
        if (!*path)
            return refuse(program, "its #! line names no interpreter");
        prepend_word(program, path);
        blame_interpreter(program, path);
    }
    return refuse(program, "too many levels of #! scripts");
}

static void close_elf(struct elf_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    free(file->segments);
}

void program_close(struct program *program)
{
    close_elf(&program->main);
    close_elf(&program->linker);
}

const char *program_search(const char *command)
{
    if (strchr(command, '/'))
        return command;
    const char *directory = getenv("PATH");
    char *first_unusable = NULL;
    for (directory = directory ? directory : "/usr/local/bin:/usr/bin:/bin";; directory++) {
        int length = (int)strcspn(directory, ":");
        char *path = format_string("%.*s/%s", MAX(length, 1), length ? directory : ".", command);
        struct stat status;
        bool exists = stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
        if (exists && faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0) {
            free(first_unusable);
            return path;
        }
        if (exists && !first_unusable)
            first_unusable = path;
        else
            free(path);
        directory += length;
        if (!*directory)
            return first_unusable;
    }
}
