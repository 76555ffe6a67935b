/* Java's frames in a stack. HotSpot's interpreter calls by pushing and jumping, which the translator's call
 * stacks do not see, so each run of Java frames is walked as HotSpot itself walks it. */
#pragma once

#include "translate/traces.h"

/* Needs the facts of structures.h. */
frame_interpreter java_frames;
