/*
 * Reaching a volume's owner from another network namespace, where its address means nothing.
 *
 * A socket that is a file works across namespaces. But one that stayed in the home would upset
 * programs that copy the tree: tar warns of it, and others fail. So the tool makes one there, for a
 * moment, and the owner, who watches the home, connects to it. From then on all is as in wire.h.
 */
#pragma once

/* The tool's side. Returns a connected socket, or -ECONNREFUSED if nobody calls in time. */
int callback_await(const char *source, int milliseconds);

/*
 * The owner's side: a descriptor that polls as readable when a tool waits, or a negative errno.
 * Removes the sockets that killed tools have left.
 */
int callback_watch(int home_fd);

/* Connects to the tools that wait. `take` gets each socket, to keep or close. */
void callback_answer(int watch_fd, int home_fd, void (*take)(void *context, int fd), void *context);
