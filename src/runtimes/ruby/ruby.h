/* Ruby: where its collector reads stacks. */
#pragma once

extern const struct runtime ruby_runtime;
