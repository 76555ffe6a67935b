/* Reading the user's text files. These use an ordinary descriptor for a moment: while the guest runs, call
 * them through descriptors_run_apart. */
#pragma once

/* The file's text, for the caller to free; UTF-16 with a byte-order mark becomes UTF-8. NULL with errno set
 * on failure, to EILSEQ if it is not text. */
char *read_text_file(const char *path);

/* `path` from the directory that the run started in. The caller frees it. */
char *absolute_path(const char *path);
