/* Becoming a daemon. */
#pragma once

#include <stdbool.h>

/*
 * Forks, before SQLite or CUDA is in use, since neither survives that. Only the child returns. The
 * parent exits with 0 at process_ready(), or with the child's status if that exits first.
 */
int process_detach(void);
void process_ready(int ready_fd);

/* Takes the limits that a file server needs, and sheds rights that its users must not borrow. */
void process_set_rights(void);

/* Root can, unless it has lost its capabilities. */
bool process_can_act_as_others(void);
