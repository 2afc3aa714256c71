#include "db/evidence.h"

#include "db/query.h"
#include "db/rounds.h"

int catalog_clear_scrubs(struct catalog *catalog)
{
    int err = catalog_clear_rounds(catalog);

    return err ? err : query_change(catalog, "DELETE FROM scrub", NO_VALUES);
}

int catalog_drop_finding(struct catalog *catalog, int64_t id)
{
    int err = query_change(catalog, "DELETE FROM scar WHERE record = ?", VALUES(INT(id)));

    return err ? err
               : query_change(catalog, "DELETE FROM finding WHERE record = ?", VALUES(INT(id)));
}

int catalog_copy_scrubs(struct catalog *from, struct catalog *to)
{
    return query_copy(from, "SELECT * FROM scrub", 6, 0, to,
                      "REPLACE INTO scrub VALUES (?, ?, ?, ?, ?, ?, ?)");
}
