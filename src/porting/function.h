// A translation as source code in the target's own language.
#pragma once

#include "porting/recipe.h"

// Most strings are templates, in which these stand for parts of the step:
//
//   @x  the array                           @c  the layer as code
//   @n  its name                            @r  a comma and its arguments, if it has any
//   @v  the step's value                    @l, @h  the ends of the clamp
//   @a  the axis                            @A  the axes, with commas between them
//   @j  a colon for each earlier axis       @i  the indices of a gather
//   @f  a list of the factors               @S  the shape that broadcasts them
//   @k  a window's span less 1              @t  the stride
//   @m  max, mean or sum (@M: capitalised)  @T  an axis's total padding, or how it is found
//
// @{...} is repeated for each axis, and @<...} for each pooled axis from the last. Inside them, @b
// and @e are the padding before and after (negative in a crop), @s is a crop as Python's slice,
// and @u and @z are its start and its size.
struct pk_language {
  const char *head, *helpers, *tail;  // the lines around the steps, as they stand
  const char *code;                   // the layer on its own, where that is not just the call

  // The rest give an expression. Where one is NULL, Python's operators serve.
  const char *steps[PK_STEP_KINDS];
  const char *ones;
  const char *same_total, *not_negative, *half, *other_half;  // for PK_PAD_SAME
  bool is_javascript;
};

// The match as the framework's own code, for an array named x.
void pk_say_code(pk_writer *out, const pk_equivalent *match, const pk_framework *framework);

// Says the source that defines pool(x). `summary` becomes its comment.
void pk_say_function(pk_writer *out, const pk_recipe *recipe, const pk_framework *framework,
                     const char *summary);
