#include "fs/jobs/owner/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/thread.h"
#include "fs/jobs/owner/callback.h"
#include "fs/jobs/owner/wire.h"
#include "fs/volume/upkeep/upkeep.h"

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
    struct confinement part;
    enum client_state state; /* guarded by server.mutex */

    /* When its job began to wait for the tool, or 0 if it is not waiting. */
    _Atomic int64_t waiting_since;
};

/* A socket on its way to a thread of its own. */
struct arrival {
    int fd;
    struct confinement part;
};

struct server {
    char address[WIRE_ADDRESS_SIZE];
    int listen_fd, stop_fd, mount_fd;
    int arrivals[2];       /* a pipe of those from server_take() */
    struct volume *volume; /* while it is started */
    const char *mountpoint;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t finished;
    struct client clients[SERVER_MAX_CLIENTS];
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
        json_set_name(hello, "mountpoint", client->part.top ? "" : server->mountpoint);
    if (!wire_send(&client->wire, hello) && !wire_receive(&client->wire, &request)) {
        struct sink sink = {send_event, has_hung_up, client, ask_tool};
        client->waiting_since = 0;
        json_set_int(
            last, "status",
            confined_run(server->volume, server->mountpoint, &client->part, request, &sink));
        send_event(client, last);
    }

    confinement_clear(&client->part);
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

bool is_root_or_self(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

static bool start_client(struct server *server, const struct arrival *arrival)
{
    bool started = false;

    if (has_event(server->mount_fd, 0))
        return false;

    pthread_mutex_lock(&server->mutex);
    for (struct client *c = server->clients; c < server->clients + SERVER_MAX_CLIENTS && !started;
         c++) {
        if (c->state == RUNNING)
            continue;
        if (c->state == FINISHED)
            pthread_join(c->thread, NULL);
        *c = (struct client){server, .wire = {arrival->fd}, .part = arrival->part,
                             .waiting_since = monotonic_ns()};
        started = thread_start(&c->thread, serve, c) == 0;
        c->state = started ? RUNNING : UNUSED;
    }
    pthread_mutex_unlock(&server->mutex);
    return started;
}

/* A client that is hung up on with no hello tries again. */
static void turn_away(struct arrival *arrival)
{
    close(arrival->fd);
    confinement_clear(&arrival->part);
}

static void take_socket(void *server, int fd)
{
    struct arrival arrival = {fd};
    uid_t uid;
    bool is_admitted = !wire_peer(fd, &uid) && is_root_or_self(uid);

    if (!is_admitted)
        refuse(fd);
    if (!is_admitted || !start_client(server, &arrival))
        turn_away(&arrival);
}

/* A thread that the caller started would inherit its core and its priority. */
void server_take(struct server *server, int fd, struct confinement *part)
{
    struct arrival arrival = {fd, *part};

    *part = (struct confinement){0};
    if (write(server->arrivals[1], &arrival, sizeof(arrival)) < 0)
        turn_away(&arrival);
}

static void take_arrivals(struct server *server, bool is_stopping)
{
    for (struct arrival arrival; read(server->arrivals[0], &arrival, sizeof(arrival)) > 0;)
        if (is_stopping || !start_client(server, &arrival))
            turn_away(&arrival);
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
    struct pollfd fds[] = {{server->stop_fd, POLLIN},
                           {server->listen_fd, POLLIN},
                           {watch_fd, POLLIN},
                           {server->arrivals[0], POLLIN}};

    while (poll(fds, ARRAY_SIZE(fds), -1) < 0 || !fds[0].revents) {
        if (fds[1].revents)
            accept_client(server);
        if (fds[2].revents)
            callback_answer(watch_fd, home, take_socket, server);
        if (fds[3].revents)
            take_arrivals(server, false);
    }
    take_arrivals(server, true);
    return NULL;
}

int server_open(struct server **out)
{
    struct server *server = xcalloc(1, sizeof(*server));

    server->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    condition_init(&server->finished);
    server->stop_fd = sys_result(eventfd(0, EFD_CLOEXEC));
    server->listen_fd = wire_listen(server->address);
    server->arrivals[0] = server->arrivals[1] = -1;

    int err = MIN(MIN(server->stop_fd, server->listen_fd), 0);
    if (!err)
        err = sys_result(pipe2(server->arrivals, O_NONBLOCK | O_CLOEXEC));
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

    for (struct client *c = server->clients; c < server->clients + SERVER_MAX_CLIENTS; c++) {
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

    for (struct client *c = server->clients; c < server->clients + SERVER_MAX_CLIENTS; c++) {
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

    for (struct client *c = server->clients; c < server->clients + SERVER_MAX_CLIENTS; c++) {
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
    close_if_open(&server->arrivals[0]);
    close_if_open(&server->arrivals[1]);
    free(server);
}
