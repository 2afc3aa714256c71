/* Sharing a CPU core with the program whose requests a thread serves. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether threads like this one could undo core_give_way(). That takes CAP_SYS_NICE, as a rule. */
bool core_may_give_way(void);

/* Until core_take_back(), which any thread may call, this one runs only if nothing else would. */
void core_give_way(void);
void core_take_back(pid_t thread);

/*
 * Moves this thread to the core on which `other` last ran, if it may, and leaves it free to move
 * on. Hold no request: it waits for an execve() of `other`, which may be waiting for a reply.
 */
void core_join(pid_t other);
