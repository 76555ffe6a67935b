/* Mono's names for methods and types, as a C# programmer writes them. */
#pragma once

/* "Bank.Ledger`1/Page<int>:Add" becomes "Bank.Ledger.Page<int>.Add". The MoveNext of an async method or an
 * iterator gets that method's name. The caller frees the result. */
char *mono_plain_name(const char *name);

/* "System.Collections.Generic.List<System.Int32>" becomes "List<int>". The caller frees the result. */
char *mono_short_type_name(const char *name);
