/* vigil-ctl under the name callgrind_control. */
#pragma once

/* Returns the status to exit with. */
int callgrind_control(int argc, char **argv);
