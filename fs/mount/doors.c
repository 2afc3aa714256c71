#include "fs/mount/doors.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/jobs/onlooker/answer.h"

bool doors_are_meant(int open_flags)
{
    return (open_flags & (DOOR_FLAGS | O_ACCMODE | O_TRUNC)) == DOOR_FLAGS;
}

/* Odd, unlike the address of a handle, and too large for a directory's descriptor. */
uint64_t doors_new_fh(struct doors *doors)
{
    return (uint64_t)1 << 32 | ++doors->opened << 1 | 1;
}

bool is_door_fh(uint64_t fh)
{
    return fh & 1;
}

/* With doors.mutex held. NULL if there is none such. */
static struct connection *find(struct doors *doors, bool is_used, uint64_t fh)
{
    for (size_t i = 0; i < ARRAY_SIZE(doors->connections); i++) {
        struct connection *connection = &doors->connections[i];
        if (connection->is_used == is_used && (!is_used || connection->fh == fh))
            return connection;
    }
    return NULL;
}

static int take_ticket(struct doors *doors, const struct knock *knock)
{
    if (!is_ticket(knock->argument))
        return -EPERM;
    pthread_mutex_lock(&doors->mutex);
    doors->tickets[doors->ticket_count++ % ARRAY_SIZE(doors->tickets)] =
        (struct ticket){knock->node, knock->argument};
    pthread_mutex_unlock(&doors->mutex);
    return 0;
}

/* With doors.mutex held. A ticket is good for the file that it was given for. */
static struct ticket *find_ticket(struct doors *doors, const struct node *node, uint64_t number)
{
    for (size_t i = 0; i < ARRAY_SIZE(doors->tickets); i++)
        if (doors->tickets[i].node == node && doors->tickets[i].number == number)
            return &doors->tickets[i];
    return NULL;
}

int doors_stamp_ticket(struct doors *doors, const struct node *node, const void *value, size_t size)
{
    uint64_t number;

    if (size != sizeof(number))
        return -EPERM;
    memcpy(&number, value, size);
    pthread_mutex_lock(&doors->mutex);
    struct ticket *ticket = find_ticket(doors, node, number);
    if (ticket)
        ticket->can_write = true;
    pthread_mutex_unlock(&doors->mutex);
    return ticket ? 0 : -EPERM;
}

/*
 * With doors.mutex held. A ticket is good once. To mount a volume read-only protects its files and
 * not its catalog, so all of such a mount is as good as a writable one.
 */
static int redeem(struct doors *doors, const struct knock *knock, struct confinement *part)
{
    struct ticket *ticket = find_ticket(doors, knock->node, knock->parcel->number);

    if (!ticket)
        return -EPERM;
    part->is_read_only = !ticket->can_write && (part->top || !doors->is_mounted_read_only);
    *ticket = (struct ticket){0};
    return 0;
}

/* A bind mount keeps its file even when another has taken the name, and that one is not its own. */
static int confine_to(struct volume *volume, const struct knock *knock, struct confinement *part)
{
    AUTO_NODE struct node *named = NULL;
    struct inode inode;

    if (knock->node == volume_root(volume))
        return 0;
    part->top = node_path(knock->node);
    part->name = xasprintf("%.*s", (int)DOOR_DATA_SIZE, knock->parcel->data);
    return volume_resolve(volume, part->top, &named, &inode) || named != knock->node ? -ESTALE : 0;
}

/* With doors.mutex held. */
static int connect_to_server(struct doors *doors, uint64_t fh, struct confinement *part)
{
    struct connection *connection = find(doors, false, 0);
    int ends[2];

    if (find(doors, true, fh))
        return -EISCONN;
    if (!connection)
        return -EAGAIN;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    *connection = (struct connection){true, fh, ends[0]};
    server_take(doors->server, ends[1], part);
    return 0;
}

static int connect_tool(struct doors *doors, struct volume *volume, const struct knock *knock)
{
    struct confinement part = {0};
    int err = confine_to(volume, knock, &part);

    pthread_mutex_lock(&doors->mutex);
    if (!err)
        err = redeem(doors, knock, &part);
    if (!err)
        err = connect_to_server(doors, knock->fh, &part);
    pthread_mutex_unlock(&doors->mutex);
    confinement_clear(&part);
    return err;
}

static int pass_bytes(int fd, unsigned command, struct door_parcel *parcel)
{
    size_t size = MIN(parcel->number, DOOR_DATA_SIZE);

    if (command == DOOR_SEND)
        return sys_result((int)send(fd, parcel->data, size, MSG_DONTWAIT | MSG_NOSIGNAL));
    if (command == DOOR_RECEIVE)
        return sys_result((int)recv(fd, parcel->data, size, MSG_DONTWAIT));
    return sys_result(shutdown(fd, SHUT_WR));
}

static int relay(struct doors *doors, const struct knock *knock)
{
    pthread_mutex_lock(&doors->mutex);
    const struct connection *connection = find(doors, true, knock->fh);
    int result = connection ? pass_bytes(connection->fd, knock->command, knock->parcel) : -ENOTCONN;
    pthread_mutex_unlock(&doors->mutex);
    return result;
}

static int answer(struct volume *volume, const struct knock *knock)
{
    AUTO_JSON json_object *object = NULL;
    struct node *node = knock->node;
    int err = node_type(node) != S_IFREG    ? -EISDIR
              : knock->command == DOOR_SHOW ? answer_show(volume, node, &object)
              : knock->command == DOOR_RECORD
                  ? answer_record(volume, node, &object)
                  : answer_check(volume, node, knock->parcel->number, &object);

    if (err)
        return err;

    const char *text = json_line(object);
    size_t length = strlen(text);
    if (length > DOOR_DATA_SIZE)
        return -EOVERFLOW;
    memcpy(knock->parcel->data, text, length);
    return (int)length;
}

int doors_serve(struct doors *doors, struct volume *volume, const struct knock *knock)
{
    /* Any other open of a file may have been for writing alone. One of a directory never is. */
    if (node_type(knock->node) != S_IFDIR && !is_door_fh(knock->fh))
        return -ENOTTY;

    switch (knock->command) {
    case DOOR_TICKET:
        return is_root_or_self(knock->uid) ? take_ticket(doors, knock) : -EPERM;
    case DOOR_CONNECT:
        return is_root_or_self(knock->uid) ? connect_tool(doors, volume, knock) : -EPERM;
    case DOOR_SEND:
    case DOOR_RECEIVE:
    case DOOR_HANG_UP:
        return is_root_or_self(knock->uid) ? relay(doors, knock) : -EPERM;
    case DOOR_SHOW:
    case DOOR_RECORD:
    case DOOR_CHECK:
        return answer(volume, knock);
    default:
        return -ENOTTY;
    }
}

static void disconnect(struct connection *connection)
{
    if (connection && connection->is_used) {
        close(connection->fd);
        connection->is_used = false;
    }
}

void doors_release(struct doors *doors, uint64_t fh)
{
    pthread_mutex_lock(&doors->mutex);
    disconnect(find(doors, true, fh));
    pthread_mutex_unlock(&doors->mutex);
}

void doors_release_all(struct doors *doors)
{
    pthread_mutex_lock(&doors->mutex);
    for (size_t i = 0; i < ARRAY_SIZE(doors->connections); i++)
        disconnect(&doors->connections[i]);
    pthread_mutex_unlock(&doors->mutex);
}
