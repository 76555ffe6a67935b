#include "tools/memcheck/x86/light_integer.h"

#include "tools/memcheck/x86/arithmetic.h"

#define WITHOUT_CALLS __attribute__((flatten))

PER_THREAD struct light_step light_step;

LIGHT_INLINE struct bits input(int number)
{
    struct bits whole = {light_step.inputs[number].value, light_step.inputs[number].undefined};
    return bits_mask(whole, ones(light_step.size));
}

LIGHT_INLINE struct bits saved_flags(void)
{
    return (struct bits){flags_from_lahf(vcpu.saved_flags), register_shadow.flags};
}

LIGHT_INLINE void put_logic(struct bits result)
{
    light_step.result = result.undefined;
    register_shadow.flags = flags_of_result(result, light_step.size);
    register_shadow.decided.conditions = 0;
}

WITHOUT_CALLS void light_and(void)
{
    put_logic(bits_and(input(0), input(1)));
}

WITHOUT_CALLS void light_or(void)
{
    put_logic(bits_or(input(0), input(1)));
}

WITHOUT_CALLS void light_xor(void)
{
    put_logic(bits_xor(input(0), input(1)));
}

LIGHT_INLINE void put_sum(bool subtracts)
{
    struct bits carry = bits_mask(saved_flags(), light_step.detail * FLAG_CF);
    /* A constant size saves many shifts. */
    struct sum sum = light_step.size == 8
                         ? add_with_flags(input(0), input(1), carry, 8, subtracts)
                         : add_with_flags(input(0), input(1), carry, light_step.size, subtracts);
    light_step.result = sum.result.undefined;
    register_shadow.flags = sum.undefined_flags;
    register_shadow.decided = sum.decided;
}

WITHOUT_CALLS void light_add(void)
{
    put_sum(false);
}

WITHOUT_CALLS void light_subtract(void)
{
    put_sum(true);
}

WITHOUT_CALLS void light_multiply(void)
{
    light_step.result = bits_multiply(input(0), input(1)).undefined & ones(light_step.size);
    light_step.high = high_half_undefined(input(0), input(1), light_step.size, light_step.detail);
}

WITHOUT_CALLS void light_select(void)
{
    struct bits holds = condition_of(saved_flags(), &register_shadow.decided, light_step.detail);
    light_step.result = bits_blend(holds, input(1), input(0)).undefined;
}
