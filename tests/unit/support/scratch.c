#include "tests/unit/support/scratch.h"

#include <fcntl.h>
#include <unistd.h>

int scratch_open(struct scratch *s, struct catalog **catalog)
{
    struct error error;

    if (!s->dir[0]) {
        *s = (struct scratch){"/tmp/crcfs-test-XXXXXX"};
        if (!mkdtemp(s->dir) || (s->dir_fd = open(s->dir, O_RDONLY | O_DIRECTORY)) < 0)
            return -1;
    }
    return catalog_open(s->dir_fd, "catalog", s->dir, CATALOG_CREATE, catalog, &error);
}

int scratch_remove(struct scratch *s, struct catalog *catalog)
{
    catalog_close(catalog);
    unlinkat(s->dir_fd, "catalog", 0);
    unlinkat(s->dir_fd, "catalog-ballast", 0);
    close(s->dir_fd);
    return rmdir(s->dir);
}
