#include "fs/jobs/owner/server.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/thread.h"
#include "fs/jobs/dispatch.h"
#include "fs/jobs/owner/callback.h"
#include "fs/jobs/owner/wire.h"
#include "fs/volume/upkeep/upkeep.h"

#define MAX_CLIENTS 16

/* How long a job that is told to stop has to deliver its last events. */
#define LAST_WORDS_NS (5 * NS_PER_S)

/* How long a tool that has done its own job keeps the volume for another that is not listening. */
#define STALLED_NS (10 * NS_PER_S)

enum client_state {
    UNUSED,
    RUNNING,
    FINISHED,
};

struct client {
    struct server *server;
    pthread_t thread;
    struct wire wire;
    enum client_state state; /* guarded by server.mutex */

    /* When its job began to wait for the tool, or 0 if it is not waiting. */
    _Atomic int64_t waiting_since;
};

struct server {
    char address[WIRE_ADDRESS_SIZE];
    int listen_fd, stop_fd, mount_fd;
    struct volume *volume; /* while it is started */
    const char *mountpoint;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t finished;
    struct client clients[MAX_CLIENTS];
};

static bool has_event(int fd, short events)
{
    return poll(&(struct pollfd){fd, events}, 1, 0) > 0;
}

static void send_event(void *context, json_object *event)
{
    struct client *client = context;

    client->waiting_since = monotonic_ns();
    wire_send(&client->wire, event); /* a failure shows in has_hung_up() */
    client->waiting_since = 0;
}

static bool has_hung_up(void *context)
{
    const struct client *client = context;

    return has_event(client->wire.fd, POLLRDHUP);
}

static ssize_t ask_tool(void *context, const struct question *question)
{
    struct client *client = context;

    client->waiting_since = monotonic_ns();
    ssize_t result = wire_ask(&client->wire, question);
    client->waiting_since = 0;
    return result;
}

static void *serve(void *argument)
{
    struct client *client = argument;
    struct server *server = client->server;
    AUTO_JSON json_object *hello = event_new("hello", NULL);
    AUTO_JSON json_object *last = event_new("exit", NULL);
    AUTO_JSON json_object *request = NULL;

    json_set_int(hello, "pid", getpid());
    if (server->mountpoint)
        json_set_name(hello, "mountpoint", server->mountpoint);
    if (!wire_send(&client->wire, hello) && !wire_receive(&client->wire, &request)) {
        struct sink sink = {send_event, has_hung_up, client, ask_tool};
        client->waiting_since = 0;
        json_set_int(last, "status", job_run(server->volume, server->mountpoint, request, &sink));
        send_event(client, last);
    }

    pthread_mutex_lock(&server->mutex);
    wire_close(&client->wire);
    client->state = FINISHED;
    pthread_cond_broadcast(&server->finished);
    pthread_mutex_unlock(&server->mutex);
    return NULL;
}

static void refuse(int fd)
{
    AUTO_JSON json_object *event = event_new("error", NULL);

    json_set_text(event, "message",
                  "only the user who mounted it, and root, may use the tools on it");
    wire_send(&(struct wire){fd}, event);
}

/* A client that is hung up on with no hello tries again. */
static bool admit(struct server *server, int fd)
{
    bool started = false;
    uid_t uid;

    if (wire_peer(fd, &uid) || (uid != 0 && uid != geteuid())) {
        refuse(fd);
        return false;
    }
    if (has_event(server->mount_fd, 0))
        return false;

    pthread_mutex_lock(&server->mutex);
    for (struct client *c = server->clients; c < server->clients + MAX_CLIENTS && !started; c++) {
        if (c->state == RUNNING)
            continue;
        if (c->state == FINISHED)
            pthread_join(c->thread, NULL);
        *c = (struct client){server, .wire = {fd}, .waiting_since = monotonic_ns()};
        started = thread_start(&c->thread, serve, c) == 0;
        c->state = started ? RUNNING : UNUSED;
    }
    pthread_mutex_unlock(&server->mutex);
    return started;
}

static void take_socket(void *server, int fd)
{
    if (!admit(server, fd))
        close(fd);
}

static void accept_client(struct server *server)
{
    int fd = accept4(server->listen_fd, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0)
        sleep_ms(50); /* out of descriptors, most likely */
    else
        take_socket(server, fd);
}

static void *accept_clients(void *argument)
{
    struct server *server = argument;
    int home = home_fd(volume_upkeep(server->volume)->home);
    AUTO_CLOSE int watch_fd = callback_watch(home);
    struct pollfd fds[] = {
        {server->stop_fd, POLLIN}, {server->listen_fd, POLLIN}, {watch_fd, POLLIN}};

    while (poll(fds, ARRAY_SIZE(fds), -1) < 0 || !fds[0].revents) {
        if (fds[1].revents)
            accept_client(server);
        if (fds[2].revents)
            callback_answer(watch_fd, home, take_socket, server);
    }
    return NULL;
}

int server_open(struct server **out)
{
    struct server *server = xcalloc(1, sizeof(*server));

    server->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    condition_init(&server->finished);
    server->stop_fd = sys_result(eventfd(0, EFD_CLOEXEC));
    server->listen_fd = wire_listen(server->address);

    int err = MIN(MIN(server->stop_fd, server->listen_fd), 0);
    if (err)
        server_close(server);
    else
        *out = server;
    return err;
}

const char *server_address(const struct server *server)
{
    return server->address;
}

int server_start(struct server *server, struct volume *volume, const char *mountpoint, int mount_fd)
{
    server->volume = volume;
    server->mountpoint = mountpoint;
    server->mount_fd = mount_fd;

    int err = thread_start(&server->thread, accept_clients, server);
    if (err)
        server->volume = NULL;
    return err;
}

/* Returns whether any is running. */
static bool shut_down_clients(struct server *server, int how)
{
    bool any = false;

    for (struct client *c = server->clients; c < server->clients + MAX_CLIENTS; c++) {
        any |= c->state == RUNNING;
        if (c->state == RUNNING)
            shutdown(c->wire.fd, how);
    }
    return any;
}

/* Returns whether any is running. */
static bool shut_down_stalled_clients(struct server *server)
{
    bool any = false;

    for (struct client *c = server->clients; c < server->clients + MAX_CLIENTS; c++) {
        int64_t since = c->waiting_since;
        any |= c->state == RUNNING;
        if (c->state == RUNNING && since && monotonic_ns() - since > STALLED_NS)
            shutdown(c->wire.fd, SHUT_RDWR);
    }
    return any;
}

void server_stop(struct server *server)
{
    if (!server->volume)
        return;
    eventfd_write(server->stop_fd, 1);
    pthread_join(server->thread, NULL);

    pthread_mutex_lock(&server->mutex);
    int64_t deadline = monotonic_ns() + LAST_WORDS_NS;
    while (server->mountpoint && shut_down_clients(server, SHUT_RD))
        if (!condition_wait_until(&server->finished, &server->mutex, deadline)) {
            shut_down_clients(server, SHUT_RDWR);
            break;
        }
    while (!server->mountpoint && shut_down_stalled_clients(server))
        condition_wait_until(&server->finished, &server->mutex, monotonic_ns() + NS_PER_S);
    pthread_mutex_unlock(&server->mutex);

    for (struct client *c = server->clients; c < server->clients + MAX_CLIENTS; c++) {
        pthread_mutex_lock(&server->mutex);
        bool used = c->state != UNUSED;
        pthread_mutex_unlock(&server->mutex);
        if (used)
            pthread_join(c->thread, NULL);
    }
    server->volume = NULL;
}

void server_close(struct server *server)
{
    close_if_open(&server->listen_fd);
    close_if_open(&server->stop_fd);
    free(server);
}
