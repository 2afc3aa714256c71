/* The owner's end of the socket: runs the jobs of its own user's tools, and of root's. */
#pragma once

#include "fs/jobs/owner/confine.h"

#define SERVER_MAX_CLIENTS 16

struct server;

/* Listens from now on. Those who connect wait, until server_start() or server_close(). */
int server_open(struct server **out);
const char *server_address(const struct server *server);

/* `mountpoint` is NULL in a tool. Once `mount_fd` polls as an error, newcomers are not served. */
int server_start(struct server *server, struct volume *volume, const char *mountpoint,
                 int mount_fd);

/* Whether this is root or this process's user: those whose jobs are run, and who are trusted. */
bool is_root_or_self(uid_t uid);

/*
 * Serves a socket that leads to such a user, in a server that is started, or else hangs up. It
 * takes over both that and `part`, which it leaves all zeros, and does not wait.
 */
void server_take(struct server *server, int fd, struct confinement *part);

/*
 * Returns when no job runs. A mount's are cancelled. A tool's, which are short, are waited for
 * unless their own tools have stopped listening.
 */
void server_stop(struct server *server);

/* After server_stop(), if it was started. */
void server_close(struct server *server);
