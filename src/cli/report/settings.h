/* vigil-report's command line. */
#pragma once

#include "cli/report/write.h"

struct settings {
    const char *sarif, *html, *merge, *source_root;
    struct view view;
    int error_exitcode;
    bool quiet, has_threshold;
};

/* Whether the program was started under that name, to stand in for Valgrind's script. */
bool is_ms_print(void);
bool is_annotate(void);

/* Ends the run on a bad option, and after --help or --version. The files start at `optind`. */
struct settings settings_parse(int argc, char **argv);
