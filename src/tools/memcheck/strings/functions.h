/* The replacements behind the table of strings.h. Each is named after its C function. */
#pragma once

#include "translate/translate.h"

/* copy.c */
replacement replace_bcopy, replace_bzero, replace_memccpy, replace_memcpy, replace_memcpy_chk,
    replace_memmove, replace_memmove_chk, replace_mempcpy, replace_mempcpy_chk, replace_memset,
    replace_memset_chk, replace_stpcpy, replace_stpncpy, replace_strcat, replace_strcpy, replace_strlcpy,
    replace_strncat, replace_strncpy, replace_wcpcpy, replace_wcpncpy, replace_wcscat, replace_wcscpy,
    replace_wcsncat, replace_wcsncpy, replace_wmemset, replace_wmemset_chk;

/* search.c */
replacement replace_memchr, replace_memrchr, replace_rawmemchr, replace_strchr, replace_strchrnul,
    replace_strcspn, replace_strlen, replace_strnlen, replace_strpbrk, replace_strrchr, replace_strspn,
    replace_strstr, replace_wcschr, replace_wcslen, replace_wcsnlen, replace_wcsrchr, replace_wmemchr;

/* compare.c */
replacement replace_memcmp, replace_strcasecmp, replace_strcasecmp_l, replace_strcmp, replace_strncasecmp,
    replace_strncasecmp_l, replace_strncmp, replace_wcscmp, replace_wcsncmp, replace_wmemcmp;

/* Gives the address of glibc's __ctype_tolower_loc, which leads to each thread's case table. */
void note_case_table_locator(guest_addr function);
