#include "linux/wrappers.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/text.h"
#include "translate/translate.h"

struct loaded {
    struct object *object;
    guest_addr address;
};

struct wrapper {
    char *soname, *function; /* patterns */
    struct loaded home;      /* with the wrapper's own address */
    bool replaces;           /* it has no way to the original */
};

DEFINE_LOCK(lock, RANK_TOOL)
static ARRAY(struct loaded) objects;
static ARRAY(struct wrapper) wrappers;

static bool is_loaded(struct loaded loaded)
{
    return symbols_object_at(loaded.address) == loaded.object;
}

/* In these names Z and a letter stand for a character that C does not allow. */
static void decode(char *name)
{
    static const char letters[] = "apcduhsADLPRSZ", meanings[] = "*+:._- @$(%)/Z";
    char *to = name;
    for (const char *from = name; *from; from++) {
        const char *letter = from[0] == 'Z' && from[1] ? strchr(letters, from[1]) : NULL;
        from += letter != NULL;
        *to++ = *(letter ? meanings + (letter - letters) : from);
    }
    *to = '\0';
}

/* The form is _vgw or _vgr, five digits, ZU or ZZ (whether the function is encoded), _soname_function. */
static void collect(const struct function_symbol *symbol, void *object)
{
    enum { ENCODING_AT = 10, SONAME_AT = 12 };
    const char *name = symbol->name;
    if (name[0] != '_' || (!starts_with(name, "_vgw") && !starts_with(name, "_vgr")) ||
        strlen(name) <= SONAME_AT || !strchr(name + SONAME_AT, '_') || strchr(name, '.'))
        return;
    char *soname = copy_string(name + SONAME_AT), *function = strchr(soname, '_');
    *function++ = '\0';
    decode(soname);
    if (name[ENCODING_AT] == 'Z')
        decode(function);
    function[strcspn(function, "@")] = '\0'; /* symbols come without their versions */
    ARRAY_PUSH(&wrappers, (struct wrapper){soname, function, {object, symbol->address}, name[3] == 'r'});
}

static void wrap_if_named(const struct function_symbol *symbol, void *context)
{
    const struct wrapper *wrapper = context;
    if (!symbol->is_ifunc && !starts_with(symbol->name, "_vg") &&
        pattern_matches(wrapper->function, symbol->name))
        translate_wrap(symbol->address, wrapper->home.address, wrapper->replaces);
}

static void apply(struct wrapper *wrapper, struct object *object)
{
    if (is_loaded(wrapper->home) && object_soname_matches(object, wrapper->soname))
        object_for_each_function(object, wrap_if_named, wrapper);
}

void wrappers_note_object(struct object *object, guest_addr address)
{
    lock_take(&lock);
    while (objects.count && !is_loaded(objects.items[objects.count - 1]))
        objects.count--;
    size_t known = wrappers.count;
    object_for_each_function(object, collect, object);
    for (size_t i = 0; i < wrappers.count; i++) {
        apply(&wrappers.items[i], object);
        for (size_t n = 0; i >= known && n < objects.count; n++)
            if (is_loaded(objects.items[n]))
                apply(&wrappers.items[i], objects.items[n].object);
    }
    ARRAY_PUSH(&objects, (struct loaded){object, address});
    lock_release(&lock);
}
