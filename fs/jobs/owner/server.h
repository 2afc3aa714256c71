/* The owner's end of the socket: runs the jobs of its own user's tools, and of root's. */
#pragma once

#include "fs/jobs/job.h"

struct server;

/* Listens from now on. Those who connect wait, until server_start() or server_close(). */
int server_open(struct server **out);
const char *server_address(const struct server *server);

/* `mountpoint` is NULL in a tool. Once `mount_fd` polls as an error, newcomers are not served. */
int server_start(struct server *server, struct volume *volume, const char *mountpoint,
                 int mount_fd);

/*
 * Returns when no job runs. A mount's are cancelled. A tool's, which are short, are waited for
 * unless their own tools have stopped listening.
 */
void server_stop(struct server *server);

/* After server_stop(), if it was started. */
void server_close(struct server *server);
