/* Embeds Mono, runs an assembly, and leaks a string that Mono made for it. */
#include <mono/jit/jit.h>
#include <mono/metadata/assembly.h>
#include <mono/metadata/mono-config.h>

int main(int argc, char **argv)
{
    mono_config_parse(NULL);
    MonoDomain *domain = mono_jit_init("host");
    mono_jit_exec(domain, mono_domain_assembly_open(domain, argv[1]), argc - 1, argv + 1);
    mono_string_to_utf8(mono_string_new(domain, "abcdefgh")); // @string
    mono_jit_cleanup(domain);
    return 0;
}
