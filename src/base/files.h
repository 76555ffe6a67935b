/* Reading the user's text files. */
#pragma once

/* The file's text, for the caller to free; UTF-16 with a byte-order mark becomes UTF-8. NULL with errno set
 * on failure, to EILSEQ if it is not text. */
char *read_text_file(const char *path);

/* The same for when the guest may be running: it uses none of the guest's descriptors. */
char *read_text_file_apart(const char *path);

/* The directory that the run started in. */
const char *start_directory(void);
/* `path` from there. The caller frees it. */
char *absolute_path(const char *path);
