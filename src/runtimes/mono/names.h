/* Mono's names for methods and types, as a C# programmer writes them. */
#pragma once

/* "Bank.Ledger`1/Page<int>:Add" becomes "Bank.Ledger.Page<int>.Add". The MoveNext of an async method or an
 * iterator gets that method's name. The caller frees the result. */
char *mono_plain_name(const char *name);
