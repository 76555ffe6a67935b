/* SBCL's C part is little but its collector, which is conservative about stacks. */
#include "runtimes/sbcl/sbcl.h"

#include "runtimes/runtime.h"

static bool recognises(struct object *object)
{
    if (!object_symbol(object, "call_into_lisp") || !object_symbol(object, "collect_garbage"))
        return false;
    object_set_role(object, ROLE_COLLECTOR);
    return true;
}

const struct runtime sbcl_runtime = {
    .name = "SBCL", .lacks_gc_trace = true, .lacks_gc_stress = true, .recognises = recognises};
