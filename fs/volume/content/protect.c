/* Giving a file parity. sources/parity.h makes it; this does the reading. */
#include "fs/volume/content/heal.h"
#include "fs/volume/content/inside.h"

/* Parity that it has already may yet end a finding. */
static bool is_to_have_none(struct handle *handle)
{
    return file_action(handle->file) == ACTION_NOPARITY &&
           !file_view(handle->file).condition.finding;
}

void handle_begin_parity(struct handle *handle, bool audits)
{
    struct sources *sources = handle->content->sources;

    if (parity_is_made(sources) && !is_to_have_none(handle)) {
        handle->making = making_open(sources, handle->file, audits);
        handle->making_at = file_view(handle->file).record.stamp.mtime;
    }
}

/* Not before it has been checked. If this fails, the next scrub tries again. */
static void give_up_parity(struct handle *handle)
{
    struct sources *sources = handle->content->sources;

    if (!parity_is_made(sources))
        return;
    file_was_tended(handle->file, file_changes(handle->file));
    if (is_to_have_none(handle))
        parity_abandon(sources, file_id(handle->file));
}

/* Parity of a file that is being written would be stale at once. It is due when that stops. */
int handle_finish_parity(struct handle *handle, const struct cancel *cancel, slice_visitor *pace,
                         void *context, struct error *error)
{
    uint64_t changes = file_changes(handle->file);
    struct range stripe = {0};
    int err = 0;

    if (!handle->making) {
        give_up_parity(handle);
        return 0;
    }
    while (!err && !handle_was_written_since(handle, handle->making_at)) {
        err = making_next(handle->making, &stripe);
        if (!err)
            err = handle_verify_range(handle, stripe, cancel, pace, context);
    }

    if (making_has_failed(handle->making, error))
        return -EUNSTORED;
    if (err == -ENOENT)
        file_was_tended(handle->file, changes);
    return err == -ENOENT ? 0 : err;
}
