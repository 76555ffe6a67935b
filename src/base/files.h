/* Reading and writing whole files, unseen by the guest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The file's text, for the caller to free; UTF-16 with a byte-order mark becomes UTF-8. NULL with errno set
 * on failure, to EILSEQ if it is not text. */
char *read_text_file(const char *path);

/* The same for when the guest may be running: it uses none of the guest's descriptors. */
char *read_text_file_apart(const char *path);

/* Writes all of it, and raises no signal in the guest. False, with errno set, on failure. */
bool write_quietly(int fd, const char *bytes, size_t length);

/* Makes these bytes the file's contents, with none of the guest's descriptors. False, with errno set, on
 * failure. */
bool write_file_apart(const char *path, const char *bytes, size_t length);
bool append_file_apart(const char *path, const char *bytes, size_t length);

/* The directory that the run started in. */
const char *start_directory(void);
/* `path` from there. The caller frees it. */
char *absolute_path(const char *path);
