#include "tools/ctl/dry_run.h"

#include <stdio.h>

void dry_run_tell(const struct session *session)
{
    fflush(stdout);
    fputs("This was a dry run: nothing was changed.\n", session->json ? stderr : stdout);
}
