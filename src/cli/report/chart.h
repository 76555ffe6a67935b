/* Memory over time, in characters, as ms_print draws it. */
#pragma once

#include <stdio.h>

#include "cli/report/heap_profile.h"

void write_chart(FILE *file, const struct heap_profile *profile, size_t columns, size_t rows);
