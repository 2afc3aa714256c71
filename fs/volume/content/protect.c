/* Giving a file parity. sources/parity.h makes it; this does the reading. */
#include "fs/volume/content/heal.h"
#include "fs/volume/content/inside.h"

/* Under the rule noparity it is given up, though not while there is a finding that it may end. */
void handle_begin_parity(struct handle *handle, bool audits)
{
    struct sources *sources = handle->content->sources;
    struct file_view view = file_view(handle->file);

    if (!parity_is_made(sources))
        return;
    if (file_action(handle->file) != ACTION_NOPARITY || view.condition.finding) {
        handle->making = making_open(sources, handle->file, audits);
        handle->making_at = view.record.stamp.mtime;
    } else if (!parity_abandon(sources, file_id(handle->file))) {
        file_was_tended(handle->file, file_changes(handle->file));
    }
}

/* Parity of a file that is being written would be stale at once. It is due when that stops. */
int handle_finish_parity(struct handle *handle, const struct cancel *cancel, slice_visitor *pace,
                         void *context, struct error *error)
{
    uint64_t changes = file_changes(handle->file);
    struct range stripe = {0};
    int err = 0;

    if (!handle->making)
        return 0;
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
