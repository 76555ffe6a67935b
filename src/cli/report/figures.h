/* The numbers and rules that the tables of profiles are made of. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RULE "--------------------------------------------------------------------------------\n"

/* With commas, in a string that lasts. */
const char *signed_number(int64_t value, bool shows_plus);

static inline double percent_of(double part, double whole)
{
    return whole ? 100 * part / whole : 0;
}

/* Ends the run, naming the option, unless the word is a percentage. */
double parse_percent(const char *option, const char *word);
